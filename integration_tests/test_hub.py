"""The real Hub client against a loopback server."""

import os
import shutil
import subprocess
import sys
import threading

import pytest
from hub_server import TOKEN, HubServer, Repository
from huggingface_hub import ModelCard
from safetensors.torch import save

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, Provenance
from phaedra_tokenizer.sharing.hub import card


def authors_weights():
    sizes = {"width": 32, "multipliers": [1, 1, 1], "encoder_depth": 1, "decoder_depth": 1}
    tensors = PhaedraTokenizer(PhaedraConfig.from_preset("paper-4x4", **sizes)).codec.state_dict()
    return save({name.removeprefix("bottleneck."): x for name, x in tensors.items()})


@pytest.fixture(scope="module")
def hub(trained, tmp_path_factory):
    """The server once everything is published, with a function that `run`s a client."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("hub") / "work")
    (folder / "model/notes.txt").write_text("not for others")

    def run(program, **settings):
        # The client reads its endpoint when it is imported, so it needs a process of its own.
        settings |= {name: value for name, value in os.environ.items() if name[:3] != "HF_"}
        settings |= {"HF_ENDPOINT": server.address, "HF_HUB_DISABLE_XET": "1"}
        settings["HF_HOME"] = str(folder / program)
        script = os.path.join(os.path.dirname(__file__), "programs", f"{program}.py")
        client = subprocess.run(
            [sys.executable, script], cwd=folder, env=settings, capture_output=True, timeout=240
        )
        assert client.returncode == 0, client.stderr.decode()[-3000:]

    with HubServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, path, data in (
            ("org/flows", "runs/test.nc", (trained / "test.nc").read_bytes()),
            ("org/authors", "tokenizers/phaedra_4x4/model.safetensors", authors_weights()),
        ):
            server.repositories[name] = Repository({"main": {path: data}})
        server.run = run
        run("hub_publisher", HF_TOKEN=TOKEN)
        yield server
        server.shutdown()


@pytest.mark.slow
def test_what_was_published_loads_in_a_new_process(hub):
    hub.run("hub_reader")


def test_only_what_a_loader_needs_is_published(hub):
    files = {name: one.branches["main"] for name, one in hub.repositories.items()}
    assert not [path for path in files["org/model"] if "checkpoint" in path or "notes" in path]
    assert (
        not files["org/broken"]
        and "org/free" not in files
        and "manifest.json" not in files["org/model"]
    )
    assert [name for name, one in hub.repositories.items() if one.private] == ["org/secret"]


@pytest.mark.parametrize(
    ("name", "licence", "words"),
    [
        ("org/model", "apache-2.0", ["| rho |", "one-step RMSE", "time step 0"]),
        ("org/tokens", "unknown", ["| u | m&#47;s |", "nMAE"]),
        ("org/tuned", "cc-by-nc-4.0", ["Fine-tuned from org&#47;authors", "No commercial use"]),
        ("org/phaedra-4x4", "mit", ["1.44 bits a value", "nMAE"]),
    ],
)
def test_the_card(hub, name, licence, words):
    found = ModelCard(hub.repositories[name].branches["main"]["README.md"].decode())
    assert found.data.license == licence and all(word in found.text for word in words), found.text


def test_names_stay_text_in_a_card():
    name = "a|b\n---\n<script>[c](d) `e` _f_ {{g}}"
    origin = Provenance(base=name, notices=[name], variables=[{"variable": name, "mean": 0.5}])
    text = ModelCard(card("org/x", "", "", origin, "mit")).text
    [row] = [line for line in text.splitlines() if line.startswith("| a")]
    assert row.count("|") == 3 and not any(mark in text for mark in ("<", "[c]", "`e", "_f", "{"))
