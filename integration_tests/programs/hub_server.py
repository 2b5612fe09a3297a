"""As much of the Hub as the real client needs: tokens, private repositories, branches and LFS."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN = "hf_right"


def digest(data):
    return hashlib.sha1(data).hexdigest()


@dataclass
class Repository:
    """`branches` has each branch's files by path."""

    branches: dict = field(default_factory=lambda: {"main": {}})
    private: bool = False

    def commit(self, branch):
        return digest(
            repr(sorted((n, digest(d)) for n, d in self.branches[branch].items())).encode()
        )

    def branch_of(self, revision):
        return next((b for b in self.branches if revision in (b, self.commit(b))), None)


class HubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repositories, self.large_files = {}, {}
        self.address = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, error=None, commit=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "ETag": digest(data)}
        for name, value in (headers | {"Content-Length": str(len(data))}).items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def route(self):
        path = unquote(urlparse(self.path).path).replace(".git/", "/")
        words = [w for w in path.split("/") if w not in ("", "api", "models", "datasets")]
        self.allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        return "/".join(words[:2]), words[2:]

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def do_GET(self):
        name, rest = self.route()
        repository = self.server.repositories.get(name)
        if repository is None or (repository.private and not self.allowed):
            return self.reply({}, 404 if self.allowed else 401, "RepoNotFound")
        if (branch := repository.branch_of(rest[1] if rest else "main")) is None:
            return self.reply({}, 404, "RevisionNotFound")
        files, commit = repository.branches[branch], repository.commit(branch)
        if rest[:1] == ["resolve"]:
            if (data := files.get("/".join(rest[2:]))) is None:
                return self.reply({}, 404, "EntryNotFound", commit)
            return self.reply(data, commit=commit)
        if rest[:1] == ["tree"]:
            entries = [{"path": n, "size": len(d), "oid": digest(d)} for n, d in files.items()]
            return self.reply([entry | {"type": "file"} for entry in entries])
        siblings = [{"rfilename": path} for path in files]
        self.reply({"id": name, "sha": commit, "private": repository.private, "siblings": siblings})

    do_HEAD = do_GET

    def do_PUT(self):
        (name, [oid]), data = self.route(), self.body()
        self.server.large_files[oid] = data
        self.reply({}, 400 if name == "org/broken" else 200)

    def do_POST(self):
        (name, rest), body = self.route(), self.body()
        if name == "validate-yaml":
            return self.reply({})
        if not self.allowed:
            return self.reply({"error": "Invalid credentials in Authorization header"}, 401)
        if name == "repos/create":
            asked = json.loads(body)
            name, private = (
                f"org/{asked['name']}",
                asked.get("private") or asked.get("visibility") == "private",
            )
            self.server.repositories.setdefault(name, Repository(private=private))
            return self.reply({"url": f"{self.server.address}/{name}"})
        self.reply(getattr(self, f"post_{rest[0]}")(name, rest[-1], body))

    def post_branch(self, name, branch, _):
        branches = self.server.repositories[name].branches
        branches.setdefault(branch, dict(branches["main"]))
        return {}

    def post_preupload(self, name, branch, body):
        def mode(path):
            return "lfs" if path.endswith((".safetensors", ".parquet")) else "regular"

        files = json.loads(body)["files"]
        return {
            "files": [f | {"uploadMode": mode(f["path"]), "shouldIgnore": False} for f in files]
        }

    def post_info(self, name, _, body):
        def upload(oid):
            return {"upload": {"href": f"{self.server.address}/{name}/{oid}"}}

        objects = json.loads(body)["objects"]
        return {"objects": [own | {"actions": upload(own["oid"])} for own in objects]}

    def post_commit(self, name, branch, body):
        repository = self.server.repositories[name]
        for kind, value in (json.loads(line).values() for line in body.splitlines()):
            if kind == "file":
                repository.branches[branch][value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                repository.branches[branch][value["path"]] = self.server.large_files[value["oid"]]
        commit = repository.commit(branch)
        return {"commitUrl": f"{self.server.address}/{name}/commit/{commit}", "commitOid": commit}

    def log_message(self, *_):
        pass
