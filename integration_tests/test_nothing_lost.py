"""No command replaces an input, another program's files, or what another run is writing."""

import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import xarray as xr

import phaedra_stack as ps
from phaedra_data import DataError, TokenStore, open_source
from phaedra_data.store import writing
from phaedra_stack import outputs
from phaedra_stack.cli import main
from phaedra_stack.stores import decoding

RELEASED = Path(__file__).parent / "formats/1"
TUNE = "train-tokenizer in.nc --steps 2 --save-steps 1 --out model"


@pytest.fixture(autouse=True)
def data(phaedra, drifting):
    drifting(4).to_netcdf("in.nc")


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return files


def intact(files):
    return all(Path(name).read_text() == text for name, text in files.items())


def names(folder):
    return {p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file()}


def during(monkeypatch, owner, name, action, call=1):
    """Runs `action` before one call of a function. Returns the list that counts the calls."""
    original, calls = getattr(owner, name), []

    def wrapped(*args, **kwargs):
        calls.append(None)
        if len(calls) == call:
            action()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapped)
    return calls


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.fixture
def small_shards(monkeypatch):
    """Of four frames, so that in.nc has five."""
    monkeypatch.setattr(writing, "SHARD_POINTS", 4 * 2 * 16 * 24)


@pytest.mark.parametrize("manifest", ['{"name": "an app"}', "[]", "", '{"format_version": 1}'])
def test_another_programs_manifest_makes_no_store(refused, manifest):
    put({"manifest.json": manifest, "data/notes.txt": "mine"})
    shutil.move("in.nc", "data")
    assert "other files" in refused("encode data --out . --overwrite")


def test_a_new_store_takes_only_the_old_ones_files(phaedra, refused):
    shutil.copytree(RELEASED / "store", "store")
    mine = put({"store/data/train-notes.txt": "a", "store/tokenizer/notes.txt": "b"})
    shutil.move("in.nc", "store/data")
    phaedra("encode store/data/in.nc --out store --overwrite --split test")
    assert intact(mine) and names("store") == {
        *("data/in.nc", "data/train-notes.txt", "tokenizer/notes.txt", "data/test-00000.parquet"),
        *("manifest.json", "description.json", "coordinates.nc", "README.md"),
    }
    assert "also an input" in refused(
        "encode store/data/in.nc --out store --overwrite --statistics store"
    )


def test_a_file_in_the_new_stores_way_stays_and_so_does_the_work(phaedra):
    phaedra("encode in.nc --out store --split test")
    mine, command = put({"store/data/train-00000.parquet": "mine"}), "encode in.nc --out store"
    assert main(f"{command} --overwrite".split()) == 2
    assert intact(mine) and len(list(TokenStore("store").rows())) == 16
    Path(*mine).unlink()
    phaedra(f"{command} --overwrite --resume")
    assert len(TokenStore("store").windows(1)) == 12


def test_a_manifest_cannot_list_files_outside_its_store(phaedra):
    phaedra("encode in.nc --out store")
    mine, manifest = (
        put({"thesis.tex": "mine"}),
        json.loads(Path("store/manifest.json").read_text()),
    )
    manifest["checksums"] |= {"../thesis.tex": "", str(Path("thesis.tex").absolute()): ""}
    put({"store/manifest.json": json.dumps(manifest)})
    phaedra("encode in.nc --out store --overwrite")
    assert intact(mine)


@pytest.mark.parametrize("flags", ["", "--resume", "--overwrite"])
def test_another_programs_folders_are_refused(refused, flags):
    put({"model/checkpoint-9/model.safetensors": "a", "model/checkpoint-9/run.json": "{}"})
    put({"model/model.safetensors": "b", "model/config.json": '{"model_type": "bert"}'})
    put({"store.partial/plan.json": '{"job": "holiday"}'})
    assert "other files" in refused(f"{TUNE} {flags}")
    assert "other files" in refused(f"encode in.nc --out store {flags}")


def test_training_replaces_a_released_model_and_keeps_what_is_not_its_own(phaedra, refused):
    shutil.copytree(RELEASED / "surrogate", "model")
    shutil.copytree(RELEASED / "tokenizer/checkpoint-3", "model/checkpoint-3")
    mine = put({"model/checkpoint-3/plot.txt": "a", "model/checkpoint-7/optimizer.pt": "b"})
    assert "also an input" in refused(f"{TUNE} --overwrite --from model")
    assert "a part of" in refused(f"{TUNE}/tokenizer --overwrite")
    phaedra(f"{TUNE} --overwrite")
    left = {name for name in names("model") if not name.startswith("checkpoint-2/")}
    assert intact(mine)
    assert left == {"config.json", "model.safetensors", *(name[6:] for name in mine)}


def test_a_checkpoint_never_lands_on_another_programs(phaedra, capsys):
    phaedra(TUNE)
    mine = put({"model/checkpoint-3/optimizer.pt": "a", "model/checkpoint-3/training_args.bin": ""})
    assert main(f"{TUNE} --steps 3 --resume".split()) == 2
    assert intact(mine) and "Move it away" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "evaluate runs --json runs/a.nc",
        "evaluate runs/*.nc --report runs/../runs/a.nc",
        "evaluate runs --json link.nc",
        "evaluate runs --json hard.nc",
        "evaluate in.nc --reconstruction runs --json runs/a.nc",
        "evaluate in.zarr --json in.zarr/zarr.json",
        "forecast runs --model MODEL --steps 1 --out runs/a.nc",
        "decode store --out store/description.json",
    ],
)
def test_an_input_is_never_replaced(refused, trained, command):
    Path("runs").mkdir()
    shutil.copy("in.nc", "runs/a.nc")
    shutil.copytree(trained / "tokens", "store")
    os.symlink("runs/a.nc", "link.nc")
    os.link("runs/a.nc", "hard.nc")
    xr.load_dataset("in.nc").to_zarr("in.zarr", consolidated=False)
    assert "also an input" in refused(f"{command} --overwrite", MODEL=trained / "model")


def test_a_store_among_its_inputs_can_be_written_again(phaedra, refused):
    for _ in range(2):
        phaedra("encode . --out store --overwrite")
    assert "a part of" in refused("decode store --out store/coordinates.nc --overwrite")


def test_nor_from_python():
    for given in (xr.open_dataset("in.nc"), xr.open_dataset("in.nc").u, open_source("in.nc"), "."):
        with pytest.raises(ps.UsageError, match="also an input"):
            outputs.check_file("in.nc", True, [None, [given]])


def test_scores_beside_their_inputs_can_be_written_again(phaedra, refused):
    shutil.copytree(RELEASED / "tokenizer", "model")
    for _ in range(2):
        phaedra("evaluate in.nc --tokenizer model --json model/scores.json --overwrite")
    assert "a part of" in refused("evaluate in.nc --json model/config.json --overwrite")
    assert "two outputs" in refused("evaluate in.nc --json same --report ./same")
    os.mkfifo("pipe")
    assert "a pipe" in refused("evaluate in.nc --json pipe --overwrite")


@pytest.mark.parametrize("second", ["encode in.nc --out ./out --resume", f"{TUNE}/../out"])
def test_a_second_run_is_refused_at_once(phaedra, monkeypatch, capsys, second):
    def intrude():
        assert main([*second.split(), "--overwrite"]) == 2
        assert "Another run is writing" in capsys.readouterr().err

    calls = during(monkeypatch, writing.StoreWriter, "write", intrude, 2)
    phaedra("encode in.nc --out out")
    assert len(calls) == 3 and len(list(TokenStore("out").rows())) == 16
    assert sorted(os.listdir()) == ["in.nc", "out"]


def test_the_next_run_clears_up_after_sigkill(phaedra, refused, trained):
    writer = (
        "from phaedra_stack import outputs\n"
        "with outputs.new_file('back.nc') as draft:\n"
        "    draft.write_text('half'), print(flush=True), input()"
    )
    command, pipe = f"decode {trained}/tokens --out back.nc", subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", writer], stdin=pipe, stdout=pipe) as process:
        process.stdout.readline()
        assert "Another run is writing" in refused(command)
        process.kill()
    assert len(os.listdir()) == 3
    phaedra(command)
    assert sorted(os.listdir()) == ["back.nc", "in.nc"]


def test_sigterm_removes_a_partial_output(phaedra, trained, monkeypatch):
    during(monkeypatch, decoding, "_named", terminate)
    during(monkeypatch, writing.StoreWriter, "_table", terminate)
    for command in (f"decode {trained}/tokens --out new/back.nc", "encode in.nc --out store"):
        with pytest.raises(SystemExit, match="143"):
            phaedra(command)
        assert os.listdir() == ["in.nc"] and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_resume_checks_the_shards_that_it_keeps(phaedra, refused, monkeypatch, small_shards):
    phaedra("encode in.nc --out whole")
    written = during(monkeypatch, writing.StoreWriter, "_table", terminate, 4)
    with pytest.raises(SystemExit):
        phaedra("encode in.nc --out store")
    advice = refused("encode in.nc --out store --resume --overwrite --stride 2")
    assert "without --resume" in advice and "--overwrite" not in advice
    put({"store.partial/data/train-00001.parquet": "", "store.partial/notes.txt": "mine"})
    phaedra("encode in.nc --out store --resume")
    assert len(written) == 4 + 3 and TokenStore("store").manifest == TokenStore("whole").manifest
    assert os.listdir("store.partial") == ["notes.txt"]


@pytest.mark.parametrize("move", [1, 3, 7])
def test_a_store_that_was_half_moved_in_is_finished(phaedra, monkeypatch, move):
    phaedra("encode in.nc --out whole")
    shutil.copytree(RELEASED / "store", "store")
    during(monkeypatch, shutil, "move", terminate, move)
    with pytest.raises(SystemExit):
        phaedra("encode in.nc --out store --overwrite")
    with pytest.raises(DataError, match="unfinished"):
        TokenStore("store")
    phaedra("encode in.nc --out store --resume")
    assert names("store") == names("whole") and not Path("store.partial").exists()
    assert TokenStore("store").manifest == TokenStore("whole").manifest


def test_a_training_that_cannot_resume_gets_advice_that_works(phaedra, refused):
    phaedra(TUNE)
    assert "--overwrite in place of --resume" in refused(f"{TUNE} --resume --seed 1")
    assert "--overwrite" not in refused(f"{TUNE} --resume --overwrite --seed 1")
    phaedra(f"{TUNE} --overwrite --seed 1")


@pytest.mark.parametrize("name", ["description.json", "coordinates.nc"])
def test_a_changed_description_is_noticed(phaedra, refused, name):
    phaedra("encode in.nc --out store")
    file = Path("store", name)
    file.write_bytes(file.read_bytes().replace(b"periodic", b"Periodic", 1))
    assert f"{file} is missing or damaged" in refused("decode store --out back.nc")


@pytest.mark.parametrize("name", ["description.json", "manifest.json"])
def test_any_missing_key_of_a_released_store_gives_a_message_or_is_not_needed(name):
    shutil.copytree(RELEASED / "store", "store")
    file, refusals = Path("store", name), 0
    whole = json.loads(file.read_text())
    for key in whole:
        file.write_text(json.dumps({k: value for k, value in whole.items() if k != key}))
        refusals += (status := main(["decode", "store", "--out", f"{key}.nc"])) == 2
        assert status in (0, 2)
    assert refusals >= 7


@contextmanager
def files_of_at_most(size):
    """The system then refuses writes, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_while_weights_are_copied_keeps_the_shards(phaedra, monkeypatch):
    source = open_source("in.nc")
    phaedra("encode in.nc --out first")
    tokenizer = ps.TokenStore("first").tokenizer
    with files_of_at_most(200_000), pytest.raises(ps.UsageError, match=r"Free some.*resume=True"):
        ps.encode_source(source, "store", tokenizer)
    written = during(monkeypatch, writing.StoreWriter, "write", None, 0)
    ps.encode_source(source, "store", tokenizer, resume=True)
    assert not written and not Path("store.partial").exists()
    assert ps.TokenStore("store").tokenizer.fingerprint == tokenizer.fingerprint


@pytest.mark.parametrize("flag", ["--learning-rate 1e300", "--batch-size 10000000000000"])
def test_absurd_settings_get_a_message(refused, flag):
    assert f"{flag.split()[0]} " in refused(f"{TUNE} {flag}")


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_every_file_follows_the_umask(phaedra, umask):
    Path("model").mkdir(0o700)
    before = os.umask(umask)
    try:
        phaedra(TUNE)
        phaedra("encode in.nc --out store --tokenizer model")
    finally:
        os.umask(before)
    files = [Path(folder, name) for folder in ("model", "store") for name in names(folder)]
    assert sum(file.suffix == ".safetensors" for file in files) == 3
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o666 & ~umask}
