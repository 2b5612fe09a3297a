"""A store keeps the data: the choice of tokens, extremes, class maps, limits and error bounds."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import phaedra_stack as ps
from phaedra_data.sampling.symmetries import symmetries
from phaedra_data.store import writing
from phaedra_stack.stores import choosing, unfinished
from phaedra_tokenizer import PhaedraTokenizer

pytestmark = pytest.mark.filterwarnings("ignore:The tokens lose much")
COARSE = {"tokenizer": "compact-4x4"}


@pytest.fixture
def encoded(tmp_path):
    return lambda data, **options: ps.encode(data, tmp_path / "store", overwrite=True, **options)


def waves(frames=3, size=(32, 32), speed=1.0, dtype="float32"):
    points = np.ix_(np.arange(frames) * speed, *(np.arange(n) * 2 * np.pi / n for n in size))
    u = np.sin(sum(points)) + 0.5 * np.cos(2.3 * points[0] + points[-1] + 0.7) * np.sin(
        points[1] + 1
    )
    dims = ("time", *"zyx"[-len(size) :])
    return xr.Dataset({"u": (dims, u.astype(dtype))}, attrs={"boundary": "periodic"})


def rough(**options):
    data = waves(**options)
    data.u.values += 0.2 * np.random.default_rng(0).standard_normal(data.u.shape)
    return data


def largest_error(found, given):
    assert found.isnull().variable.equals(given.isnull().variable)
    return float(abs(found.astype(float) - given.astype(float)).max())


def rms(values):
    return float((values.astype(float) ** 2).mean()) ** 0.5


def test_smoother_and_faster_data_gets_smaller_tokens(encoded, capsys):
    kinds = waves(2, (128, 128)), waves(2, (128, 128), speed=0.01), rough(frames=2)
    bits = []
    for given in kinds:
        store = encoded(given, split="train")
        assert f"Encoding with {store.manifest.tokenizer}" in capsys.readouterr().err
        assert rms(store.decode().u - given.u) < 0.021 * rms(given.u.diff("time"))
        bits.append(round(store.bits_per_value["tokens"], 2))
    assert bits[0] <= 1.44 and bits[1:] == [5.77, 5.77]


@pytest.mark.parametrize("size", [(64,), (16, 16)])
def test_corrections_keep_the_change_of_a_very_slow_flow(encoded, size):
    given = waves(4, size, speed=1e-3)
    store = encoded(given, rank=len(size))
    error, change = rms(store.decode().u - given.u), rms(given.u.diff("time"))
    measured = store.manifest.fidelity["u"]
    assert error < 0.025 * change and measured.rms_error == pytest.approx(error, 0.02)
    plain = encoded(given, rank=len(size), max_error=math.inf)
    assert plain.bits_per_value["corrections"] == 0 and rms(plain.decode().u - given.u) > 5 * error


@pytest.mark.parametrize("options", [{}, COARSE])
@pytest.mark.parametrize(("side", "peak"), [(1, 50), (4, -50), (3, 1e6)])
def test_a_hot_spot_is_kept_also_outside_the_training_split(encoded, options, side, peak):
    given = waves(10, (48, 48))
    given.u[-1, 9 : 9 + side, 20 : 20 + side] = peak
    store = encoded(given, **options)
    errors = abs(store.decode().u[-1] - given.u[-1]).values
    spot = given.u[-1].values == peak
    assert errors[spot].max() <= 0.01 * abs(peak) and errors[~spot].max() < 0.3
    assert store.bits_per_value["corrections"] < 0.5


def test_masks_and_class_maps_come_back_exactly(encoded):
    given, rng = waves(), np.random.default_rng(0)
    given["land"] = (given.u[0] > 0).astype("int8")
    given["cover"] = given.u.copy(data=rng.integers(40, size=given.u.shape) * 10)
    given["basin"] = given.u.copy(data=np.arange(given.u.size).reshape(given.u.shape) // 4 + 10**6)
    given["permeability"] = xr.where(given.u > 0.3, 0.1, 12.3).where(given.u < 1)
    given["quality"] = given.u.copy(data=rng.integers(256, size=given.u.shape))
    given.quality.attrs["flag_masks"] = [1, 2, 4, 8, 16, 32, 64, 128]
    image = (1000 * given.u).round().isel(x=np.arange(32) // 2 * 2)
    store = encoded(given.assign(u=image), **COARSE)
    xr.testing.assert_equal(store.decode().drop_vars("u"), given.drop_vars("u"))
    bits = {name: one.correction_bits for name, one in store.manifest.fidelity.items()}
    assert bits["u"] == 0 and 0 < bits["land"] < 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bound", [0.3, 1e-2, 1e-4, 1e-7, 1e-20, 0])
def test_the_bound_holds_at_every_point_on_any_machine(encoded, monkeypatch, dtype, bound):
    given = rough(dtype=dtype)
    given["pressure"] = (1e5 + given.u).astype("float32")
    given["rain"] = np.maximum(given.u, 0) ** 8
    given["ice"] = given.u.clip(0, 1).assign_attrs(valid_range=[0.0, 1.0])
    given.u[1, 3:9, :5], given.u[2, 7, 7] = np.nan, 300
    store = encoded(given, max_error=bound, **COARSE)
    decode = PhaedraTokenizer.decode

    def elsewhere(self, tokens):
        fields = decode(self, tokens)
        noise = 1e-5 * tokens.std * torch.rand(fields.shape).sub(0.5).sign()
        return (fields + noise).to(fields.dtype)

    monkeypatch.setattr(PhaedraTokenizer, "decode", elsewhere)
    file = ps.decode(store, store.path.parent / "back.nc")
    for back in (xr.load_dataset(file), store.decode().load()):
        assert all(largest_error(back[name], given[name]) <= bound for name in given)
        assert back.rain.min() == back.ice.min() == 0 and back.ice.max() <= 1
        assert (back.rain.values[given.rain == 0] == 0).all()


@pytest.mark.parametrize("size", [(50,), (5, 9, 14)])
def test_the_bound_holds_in_windows_and_augmented_copies(encoded, size):
    given = rough(frames=2, size=size).rename(u="rho")
    store = encoded(given, rank=len(size), max_error={"RHO": 1e-3}, augment=True, split="train")
    for move, window in zip(symmetries(store.description), store.windows(2), strict=True):
        moved = np.stack([move.move(field) for field in given.rho.values])
        assert abs(store.decode(window).rho.values - moved).max() <= 1e-3


@pytest.mark.warns("is a direction")
def test_the_bound_of_a_direction_is_in_its_degrees(encoded):
    given = rough() * 90 % 360
    given.u.attrs = {"standard_name": "wind_from_direction", "units": "degree"}
    for bound in (3, 1e-3):
        back = encoded(given, max_error={"u": bound}, **COARSE).decode()
        assert bound / 3 < abs((back.u.astype(float) - given.u + 180) % 360 - 180).max() <= bound
    with pytest.raises(ps.UsageError, match="at least") as refusal:
        encoded(given, max_error=0)
    encoded(given, **refusal.value.options, **COARSE)


def test_a_bound_costs_about_the_entropy_of_what_the_tokens_miss(phaedra):
    given = rough(frames=1, size=(128, 128))
    given.assign(v=given.u).to_netcdf("in.nc")
    printed = phaedra("encode in.nc --out store --tokenizer compact-4x4 --max-error u=0.01").out
    store = ps.TokenStore("store")
    missed, fidelity = rms(store.decode().v - given.u), store.manifest.fidelity
    entropy = math.log2(missed * math.sqrt(2 * math.pi * math.e) / 0.02)
    assert fidelity["u"].correction_bits == pytest.approx(entropy, abs=0.15)
    assert (fidelity["v"].correction_bits, store.manifest.max_error) == (0, {"u": 0.01})
    assert f"{fidelity['u'].correction_bits / 2:.2f} of corrections" in printed


def test_a_bound_that_cannot_be_meant_or_kept_is_refused(refused):
    waves().to_netcdf("in.nc")
    for bound in ("u=-1", "u=nan", "u=1%", "u=1 --max-error u=2"):
        assert "is no error bound" in refused(f"encode in.nc --out store --max-error {bound}")
    assert "no variable 'w'" in refused("encode in.nc --out store --max-error w=1")
    assert "declared limits" in refused("encode in.nc --out store --max-error u=0.1 --bounds u=:1")


def test_declared_limits_hold_in_decoding(encoded):
    given = waves().clip(-0.5, 0.75)
    free = encoded(given, **COARSE).decode().u.load()
    held = encoded(given, bounds={"u": (-0.5, 0.75)}, **COARSE).decode().u.load()
    assert free.max() > 0.75 and free.min() < -0.5
    xr.testing.assert_equal(held, free.clip(-0.5, 0.75))


def interrupted(monkeypatch, *arguments, **options):
    """Leaves an unfinished store with one shard."""
    monkeypatch.setattr(writing, "SHARD_POINTS", 1)
    write = writing.StoreWriter.write

    def write_one(*given):
        write(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writing.StoreWriter, "write", write_one)
        ps.encode(*arguments, **options)


def test_resuming_keeps_the_choice_and_the_bounds(phaedra, refused, monkeypatch):
    waves(speed=1e-3).to_netcdf("in.nc")
    interrupted(monkeypatch, "in.nc", "store")
    whole = ps.encode("in.nc", "whole").manifest
    monkeypatch.delattr(choosing.Sample, "_frames")
    for flag in ("--max-error u=1", "--bounds u=-9:9", "--tokenizer compact-4x4"):
        assert "other files, flags" in refused(f"encode in.nc --out store --resume {flag}")
    assert ps.encode("in.nc", "store", resume=True).manifest == whole


def test_a_store_that_was_begun_in_version_2_is_finished_as_it_began(phaedra, monkeypatch):
    waves().to_netcdf("in.nc")
    begin = unfinished.begin
    with monkeypatch.context() as patch:
        patch.setattr(unfinished, "begin", lambda *given: replace(begin(*given), format_version=2))
        patch.setattr(writing, "SHARD_POINTS", 1)
        interrupted(patch, "in.nc", "store", **COARSE)
    plan = json.loads((file := Path("store.partial/plan.json")).read_text())
    manifest = plan["job"]["store"].replace(', "max_error": {}', "").replace('n": 3', 'n": 2')
    job = {"data": plan["job"]["data"], "files": plan["job"]["files"], "store": manifest}
    file.write_text(json.dumps({"job": job, "statistics": plan["statistics"]}))
    monkeypatch.setattr(writing, "SHARD_POINTS", 1)
    store = ps.encode("in.nc", "store", resume=True)
    assert store.manifest.tokenizer == "compact-4x4" and not store.digests()
    assert largest_error(store.decode().u, waves().u) < 0.1


def test_stores_of_two_tokenizers_are_refused_with_a_remedy_that_works(phaedra, refused):
    waves(size=(8, 8)).to_netcdf("in.nc")
    phaedra("encode in.nc --out a --split train")
    phaedra("encode in.nc --out b --split train --tokenizer compact-4x4")
    assert "--tokenizer physics-2x2" in refused("train-ar a b --network gpt --out model --steps 1")
    phaedra("encode in.nc --out b --split train --tokenizer physics-2x2 --overwrite")
    assert ps.TokenStore("a").manifest == ps.TokenStore("b").manifest
