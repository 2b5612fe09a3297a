"""Stores that are pushed twice, in parts, or with a licence that the Hub lacks."""

import shutil
import threading
from dataclasses import replace
from itertools import count
from pathlib import Path

import datasets
import huggingface_hub
import pyarrow.parquet as pq
import pytest
import xarray as xr
from hub_server import ENTRIES_PER_FOLDER, TOKEN, HubServer, fullest_folder

import phaedra_stack as ps
from phaedra_data import open_source
from phaedra_data.sampling.splits import SPLITS, Span
from phaedra_data.store import writing
from phaedra_stack.stores import encoding, publishing
from phaedra_tokenizer import HubError, LicenceError, PhaedraTokenizer

pytestmark = pytest.mark.filterwarnings("ignore:The tokens lose much")
RELEASED = Path(__file__).parent / "formats/1/store"
COPIES = count()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HubServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {
            "ENDPOINT": server.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_XET": True,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)

        def stay_here(request):
            assert str(request.url).startswith(f"{server.address}/"), request.url

        hooks = huggingface_hub.get_session().event_hooks
        monkeypatch.setitem(hooks, "request", [stay_here, *hooks["request"]])
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def stores(tmp_path_factory, drifting):
    """By their number of shards, which have one frame each."""
    folder, made = tmp_path_factory.mktemp("stores"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SHARD_POINTS", 1)
        for shards in (2, 5, 120):
            source = open_source(drifting(1, shards, seed=shards)[["u"]])
            ps.encode_source(source, folder / str(shards), split="train")
            made[shards] = ps.TokenStore(folder / str(shards))
    return made


def files_of(hub, branch="main"):
    return hub.repositories["org/tokens"].branches[branch]


def shards_of(files):
    return [name for name in files if name.endswith(".parquet")]


def downloaded(files):
    folder = Path(f"copy-{next(COPIES)}")
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return str(folder)


def ids_of(store):
    return [row.streams["morphology"].ravel().tolist() for row in store.rows()]


def shown(files):
    """The ids that a reader gets, which must be the same through the card and the manifest."""
    folder = downloaded(files)
    rows = datasets.load_dataset(folder, split="train", cache_dir=f"{folder}-cache")
    assert list(rows["morphology"]) == ids_of(ps.TokenStore(folder))
    return list(rows["morphology"])


def test_a_second_push_removes_the_first_ones_files_and_no_others(hub, stores):
    ps.TokenStore(RELEASED).push_to_hub("org/tokens")
    stores[5].push_to_hub("org/tokens")
    stores[5].push_to_hub("org/tokens", subfolder="old")
    others = {"notes.txt": b"mine", "data/train-00000-of-00001.parquet": b"theirs"}
    files_of(hub).update(others)
    stores[2].push_to_hub("org/tokens")
    assert {name for name in files_of(hub) if not name.startswith("old/")} == {
        *("README.md", "manifest.json", "description.json", "coordinates.nc", *others),
        *("data/train-00000.parquet", "data/train-00001.parquet"),
    }
    assert len(shards_of(files_of(hub))) == 2 + 1 + 5
    assert shown(files_of(hub)) == ids_of(stores[2])


def test_a_tokenizer_takes_the_place_of_a_whole_surrogate(hub, stores):
    ps.push_to_hub(RELEASED.parent / "surrogate", "org/tokens")
    files_of(hub)["tokenizer/notes.txt"] = b"mine"
    stores[2].tokenizer.push_to_hub("org/tokens")
    assert set(files_of(hub)) == {
        *("README.md", "config.json", "model.safetensors", "tokenizer/notes.txt")
    }


def test_every_commit_of_a_large_store_shows_a_whole_one(hub, stores):
    for shards in (5, 120, 2):
        address = stores[shards].push_to_hub("org/tokens")
        assert address.endswith(hub.repositories["org/tokens"].commit("main"))
        assert len(shards_of(files_of(hub))) == shards
    expected = [ids_of(stores[shards]) for shards in (5, 5, 5, 120, 2, 2)]
    assert [shown(files) for files in hub.repositories["org/tokens"].history] == expected


def test_a_broken_push_goes_on_from_the_parts_that_arrived(hub, stores):
    hub.commits_left = 2
    with pytest.raises(HubError, match=r"No more commits.*the same push goes on"):
        stores[120].push_to_hub("org/tokens")
    assert len(shards_of(files_of(hub))) == 99
    with pytest.raises(FileNotFoundError, match="upload-is-unfinished"):
        shown(files_of(hub))
    hub.commits_left, hub.uploads = 2, []
    stores[120].push_to_hub("org/tokens")
    copy = ps.TokenStore(downloaded(files_of(hub)))
    assert len(hub.uploads) == 120 - 99 and ids_of(copy) == ids_of(stores[120])
    # A downloaded copy has the same shards, in other folders.
    hub.commits_left, hub.uploads = 1, []
    copy.push_to_hub("org/tokens")
    assert not hub.uploads


def test_another_store_clears_up_after_a_broken_push(hub, stores):
    hub.commits_left = 2
    with pytest.raises(HubError):
        stores[120].push_to_hub("org/tokens")
    hub.commits_left = 2
    stores[2].push_to_hub("org/tokens")
    assert len(shards_of(files_of(hub))) == 2


def test_the_parts_of_a_pull_request_go_to_one(hub, stores):
    stores[120].push_to_hub("org/tokens", create_pr=True)
    assert list(hub.repositories["org/tokens"].branches) == ["main", "refs/pr/1"]
    assert not files_of(hub) and len(shards_of(files_of(hub, "refs/pr/1"))) == 120


def test_shards_are_spread_over_folders(hub, stores, monkeypatch):
    splits = {name: [Span(0, 0, 30_000)] for name in SPLITS}
    huge = replace(stores[2].manifest, splits=splits).relocated("x", publishing.SHARDS_PER_FOLDER)
    assert fullest_folder([shard.file for shard in huge.shards]) < ENTRIES_PER_FOLDER
    monkeypatch.setattr(publishing, "SHARDS_PER_FOLDER", 25)
    stores[120].push_to_hub("org/tokens")
    assert fullest_folder(files_of(hub)) == 25 and shown(files_of(hub)) == ids_of(stores[120])


@pytest.mark.parametrize("place", [{}, {"subfolder": "a"}])
def test_a_licence_that_the_hub_rejects_is_named_before_anything_is_made(hub, stores, place):
    for published in (stores[2], stores[2].tokenizer):
        with pytest.raises(LicenceError, match=r"licence gpl-3\.0-or-later.*such as gpl-3\.0"):
            published.push_to_hub("org/tokens", "GPL-3.0-or-later", **place)
    assert not hub.repositories


def test_nothing_becomes_public_unless_that_is_asked_for(hub, stores):
    for number, published in enumerate((stores[2], stores[2].tokenizer)):
        published.push_to_hub(f"org/closed-{number}")
        with pytest.warns(UserWarning, match="stays private"):
            published.push_to_hub(f"org/closed-{number}", public=True)
        ps.push(published, f"org/open-{number}", public=True)
        for options in ({}, {"private": True}, {"private": False}, {"create_pr": True}):
            with pytest.raises(HubError, match=r"is public.*public=True"):
                ps.push(published, f"org/open-{number}", **options)
        assert len(hub.repositories[f"org/open-{number}"].history) == 1
    for options in ({"public": True, "private": True}, {"public": "no"}):
        with pytest.raises(HubError, match="either"):
            ps.push(stores[2], "org/unclear", **options)
    assert {name: bool(one.private) for name, one in hub.repositories.items()} == {
        **dict.fromkeys(("org/closed-0", "org/closed-1"), True),
        **dict.fromkeys(("org/open-0", "org/open-1"), False),
    }


def test_a_shared_store_tells_nothing_of_this_machine_and_decodes(hub, drifting, monkeypatch):
    monkeypatch.setattr(encoding, "COPIED_PARAMETERS", 0)
    tokenizer = PhaedraTokenizer.from_pretrained("compact-4x4")
    tokenizer.config.provenance = {"variables": [{"data": "secret/run.nc"}]}
    tokenizer.save_pretrained("secret/tokenizer")
    attrs = {"history": "ncks /secret/in.nc", "license": "CC BY 4.0; ask secret@example.org"}
    for number in range(2):
        Path(f"runs/secret-{number}").mkdir(parents=True)
        run = drifting(1, 2, seed=number).isel(sample=0).assign_attrs(attrs)
        run.to_netcdf(f"runs/secret-{number}/out.nc")
    store = ps.encode(sorted(Path().glob("runs/*/*")), "tokens", tokenizer="secret/tokenizer")
    ps.push("tokens", "org/tokens")
    copy = ps.TokenStore(downloaded(files_of(hub)))
    assert not [name for name, content in files_of(hub).items() if b"secret" in content]
    assert set(pq.read_table(copy.path / "data")["source"].to_pylist()) == {"out.nc"}
    local = store.decode().load()
    assert attrs.items() <= local.attrs.items() and b"CC BY 4" in files_of(hub)["README.md"]
    shutil.rmtree("secret")
    xr.testing.assert_equal(copy.decode(), local)
    with pytest.raises(ps.UsageError, match="Put it back"):
        ps.push("tokens", "org/tokens")
