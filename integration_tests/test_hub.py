"""The real Hub client against a loopback server, which keeps its repositories in a folder."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        headers |= {
            "ETag": hashlib.sha1(data).hexdigest(),
            "X-Repo-Commit": COMMIT,
            "Content-Length": len(data),
        }
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def route(self):
        words = [
            w
            for w in unquote(urlparse(self.path).path).split("/")
            if w not in ("", "api", "models", "datasets")
        ]
        return self.server.root.joinpath(*words[:2]), words[2:]

    def do_GET(self):
        repository, rest = self.route()
        if not repository.is_dir():
            return self.reply({}, 404, **{"X-Error-Code": "RepoNotFound"})
        if rest[:1] == ["resolve"]:
            file = repository.joinpath(*rest[2:])
            return (
                self.reply(file.read_bytes())
                if file.is_file()
                else self.reply({}, 404, **{"X-Error-Code": "EntryNotFound"})
            )
        files = {
            file.relative_to(repository).as_posix(): file.read_bytes()
            for file in repository.rglob("*")
            if file.is_file()
        }
        if rest[:1] == ["tree"]:
            return self.reply(
                [
                    {"type": "file", "path": n, "size": len(d), "oid": hashlib.sha1(d).hexdigest()}
                    for n, d in files.items()
                ]
            )
        self.reply(
            {
                "id": f"org/{repository.name}",
                "sha": COMMIT,
                "siblings": [{"rfilename": name} for name in files],
            }
        )

    do_HEAD = do_GET

    def do_POST(self):
        body, (repository, rest) = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.route(),
        )
        address = f"http://{self.headers['Host']}"
        if rest[:1] == ["preupload"]:
            return self.reply(
                {
                    "files": [
                        f | {"uploadMode": "regular", "shouldIgnore": False}
                        for f in json.loads(body)["files"]
                    ]
                }
            )
        if rest[:1] == ["commit"]:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    (repository / line["value"]["path"]).write_bytes(
                        base64.b64decode(line["value"]["content"])
                    )
            return self.reply(
                {
                    "commitUrl": f"{address}/org/{repository.name}/commit/{COMMIT}",
                    "commitOid": COMMIT,
                }
            )
        if name := json.loads(body).get("name"):
            (self.server.root / "org" / name).mkdir(exist_ok=True)
        self.reply({"url": f"{address}/org/{name}"})

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root = tmp_path / "hub"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


CLIENT = """
import sys, pytest, numpy as np, xarray as xr
from phaedra_data import DataError, TokenStore, open_source
from phaedra_stack import Forecaster
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError

local, data = sys.argv[1], f"{sys.argv[1]}/test.nc"
tokenizer = PhaedraTokenizer.from_pretrained("compact-4x4")
tokenizer.push_to_hub("org/phaedra-4x4", token="hf_test")
assert PhaedraTokenizer.from_pretrained("org/phaedra-4x4").fingerprint == tokenizer.fingerprint
assert PhaedraTokenizer.from_pretrained("org/authors").config.backbone == "paper"
for remote in ("hf://datasets/org/flows/runs/test.nc", "hf://datasets/org/flows/runs"):
    assert np.array_equal(open_source(remote).frame(1, 2), open_source(data).frame(1, 2))
assert len(TokenStore("hf://datasets/org/tokens").windows(2)) == 60
names = "org/model", f"{local}/model"
forecasts = [Forecaster.from_pretrained(name).forecast(data, 1) for name in names]
xr.testing.assert_identical(*forecasts)
with pytest.raises(DataError, match="could not be fetched"):
    open_source("hf://datasets/org/absent/a.nc")
with pytest.raises(TokenizerError, match="org/absent"):
    PhaedraTokenizer.from_pretrained("org/absent")
"""


def test_models_and_data_load_from_a_hub(hub, trained, tmp_path):
    from safetensors.torch import save_file

    from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer

    org = hub.root / "org"
    for name in ("tokens", "model"):
        shutil.copytree(trained / name, org / name)
    for folder in ("flows/runs", "authors/tokenizers/phaedra_4x4"):
        (org / folder).mkdir(parents=True)
    shutil.copy(trained / "test.nc", org / "flows/runs")
    config = PhaedraConfig.from_preset(
        "paper-4x4", width=32, multipliers=[1, 1, 1], encoder_depth=1, decoder_depth=1
    )
    tensors = {
        n.removeprefix("bottleneck."): t
        for n, t in PhaedraTokenizer(config).codec.state_dict().items()
    }
    save_file(tensors, org / "authors/tokenizers/phaedra_4x4/model.safetensors")
    # The client reads its endpoint when it is imported, so it needs a process of its own.
    settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    settings |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_XET": "1",
    }
    client = subprocess.run(
        [sys.executable, "-c", CLIENT, trained],
        env=settings,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert client.returncode == 0, client.stderr[-3000:]
