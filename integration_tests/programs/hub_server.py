"""As much of the Hub as the real client needs: tokens, private repositories, branches and LFS.

The limits are those of https://huggingface.co/docs/hub/storage-limits.
"""

import base64
import hashlib
import json
import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN = "hf_right"
FILES_PER_COMMIT, ENTRIES_PER_FOLDER = 100, 10_000
LICENCES = ("apache-2.0", "mit", "cc-by-4.0", "cc-by-nc-4.0", "gpl-3.0", "unknown", "other")


def digest(data):
    return hashlib.sha1(data).hexdigest()


def is_large(path):
    return path.endswith((".safetensors", ".parquet"))


def tree_entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": digest(data)}
    pointer = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return entry | {"lfs": pointer} if is_large(path) else entry


def fullest_folder(paths):
    entries = {path[: end.start()] for path in paths for end in re.finditer("/|$", path)}
    return max(Counter(map(posixpath.dirname, entries)).values(), default=0)


class Refusal(Exception):
    """Its arguments are the status and the message."""


@dataclass
class Repository:
    """`branches` has each branch's files by path, and `history` those after each commit."""

    branches: dict = field(default_factory=lambda: {"main": {}})
    private: bool = False
    history: list = field(default_factory=list)

    def commit(self, branch):
        return digest(
            repr(sorted((n, digest(d)) for n, d in self.branches[branch].items())).encode()
        )

    def branch_of(self, revision):
        return next((b for b in self.branches if revision in (b, self.commit(b))), None)


class HubServer(ThreadingHTTPServer):
    """`uploads` lists the large files that arrived. After `commits_left`, it refuses more."""

    commits_left = float("inf")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repositories, self.large_files, self.uploads = {}, {}, []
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
        path = urlparse(self.path).path.replace(".git/", "/")
        words = [unquote(w) for w in path.split("/") if w not in ("", "api", "models", "datasets")]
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
            return self.reply([tree_entry(*file) for file in files.items()])
        siblings = [{"rfilename": path} for path in files]
        self.reply({"id": name, "sha": commit, "private": repository.private, "siblings": siblings})

    do_HEAD = do_GET

    def do_PUT(self):
        (name, [oid]), data = self.route(), self.body()
        self.server.large_files[oid] = data
        self.server.uploads.append(oid)
        self.reply({}, 400 if name == "org/broken" else 200)

    def do_POST(self):
        (name, rest), body = self.route(), self.body()
        if name == "validate-yaml":
            return self.validate(json.loads(body)["content"])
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
        try:
            self.reply(getattr(self, f"post_{rest[0]}")(name, rest[-1], body))
        except Refusal as refusal:
            self.reply({"error": refusal.args[1]}, refusal.args[0])

    def validate(self, card):
        if not (stated := re.search("^license: (.*)", card, re.MULTILINE)) or stated[1] in LICENCES:
            return self.reply({})
        fault = f'"license" must be one of [{", ".join(LICENCES)}]'
        plain = self.headers["Accept"] == "text/plain"
        self.reply(f"- Error: {fault}".encode() if plain else {"errors": [{"message": fault}]}, 400)

    def post_branch(self, name, branch, _):
        branches = self.server.repositories[name].branches
        branches.setdefault(branch, dict(branches["main"]))
        return {}

    def post_preupload(self, name, branch, body):
        def mode(path):
            return "lfs" if is_large(path) else "regular"

        files = json.loads(body)["files"]
        return {
            "files": [f | {"uploadMode": mode(f["path"]), "shouldIgnore": False} for f in files]
        }

    def post_info(self, name, _, body):
        def upload(oid):
            return {"upload": {"href": f"{self.server.address}/{name}/{oid}"}}

        objects = json.loads(body)["objects"]
        return {"objects": [one | {"actions": upload(one["oid"])} for one in objects]}

    def post_commit(self, name, branch, body):
        repository, address = self.server.repositories[name], f"{self.server.address}/{name}"
        _, *operations = (json.loads(line).values() for line in body.splitlines())
        files = dict(repository.branches[branch])
        for kind, value in operations:
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.large_files[value["oid"]]
            elif files.pop(value["path"], None) is None:
                raise Refusal(404, "A file with this name doesn't exist")
        if len(operations) > FILES_PER_COMMIT or fullest_folder(files) > ENTRIES_PER_FOLDER:
            raise Refusal(400, "Too many files in one commit or folder")
        if self.server.commits_left < 1:
            raise Refusal(400, "No more commits for now")
        self.server.commits_left -= 1
        answer = {}
        if "create_pr=1" in self.path:
            number = len(repository.branches)
            branch, answer = (
                f"refs/pr/{number}",
                {"pullRequestUrl": f"{address}/discussions/{number}"},
            )
        repository.branches[branch] = files
        repository.history.append(files)
        commit = repository.commit(branch)
        return answer | {"commitUrl": f"{address}/commit/{commit}", "commitOid": commit}

    def log_message(self, *_):
        pass
