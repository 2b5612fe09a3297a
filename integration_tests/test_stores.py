"""A token store from Python: decoding, windows, dry points, and what encoding measures."""

import pickle
import warnings
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from torch.utils.data import DataLoader

import phaedra_stack as ps
from phaedra_data import DataWarning, TokenStore, open_source
from phaedra_data.sampling.symmetries import symmetries
from phaedra_stack.stores import channels
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens

pytestmark = pytest.mark.filterwarnings("ignore:The tokens lose much")


@pytest.fixture
def encoded(tmp_path):
    def encode(dataset, reading=None, **options):
        out = tmp_path / f"store-{len(list(tmp_path.iterdir()))}"
        ps.encode_source(open_source(dataset, **(reading or {})), out, **options)
        return ps.TokenStore(out)

    return encode


@pytest.fixture
def varied(encoded, drifting):
    """With levels, a static variable, a mask, holes, a parameter and unusual axis orders."""
    given = drifting(3).assign(Re=("sample", [10.0, 20, 30]))
    given["wind"] = xr.concat([given.u, 2 * given.rho], "level").assign_coords(level=[850, 500])
    given["depth"] = given.rho[0, 0].drop_vars("time").astype("float32")
    given["solid"] = ((given.x < 0.2) & (given.y > 0.8)).astype("int8")
    given["u"] = given.u.transpose("y", "time", "sample", "x").copy()
    given.u[3, 1] = np.nan
    reading = {"mask": "solid", "parameters": "Re", "non_negative": "rho"}
    return encoded(given, reading, split=(0.4, 0.3, 0.3))


def showers(frames=6):
    """Rain that covers a third of the grid and moves along x."""
    x = np.arange(32) * 2 * np.pi / 32
    moved = x[:, None] - 0.3 * np.arange(frames)[:, None, None]
    rain = np.maximum(np.sin(moved + np.cos(2 * x)) * np.cos(3 * x - moved) - 0.2, 0)
    return xr.Dataset({"rain": (("time", "x", "y"), 14 * rain)})


def test_the_lazy_dataset_is_what_decode_writes(varied, tmp_path):
    ps.decode_store(varied, tmp_path / "back.nc")
    written, lazy = xr.load_dataset(tmp_path / "back.nc"), varied.decode()
    rng = np.random.default_rng(0)
    for _ in range(6):
        place = {
            dim: [int(rng.integers(n)), slice(None, None, -2), rng.integers(n, size=3), slice(0)][
                rng.choice(4, p=[0.3, 0.3, 0.35, 0.05])
            ]
            for dim, n in written.sizes.items()
        }
        xr.testing.assert_allclose(lazy.isel(place), written.isel(place), atol=1e-5)
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(lazy.u[:, 0])), written.u[:, 0], atol=1e-5)
    xr.testing.assert_allclose(lazy.load(), written, atol=1e-5)
    assert [(v.attrs, v.dtype) for v in lazy.values()] == [
        (written[name].attrs, written[name].dtype) for name in lazy
    ]


def test_only_what_is_indexed_is_decoded(varied, monkeypatch):
    decode, fields = PhaedraTokenizer.decode, []
    monkeypatch.setattr(
        PhaedraTokenizer,
        "decode",
        lambda self, tokens: (
            fields.append(tokens.amplitude[..., 0, 0].numel()) or decode(self, tokens)
        ),
    )
    lazy = varied.decode()
    assert "wind" in repr(lazy) and not fields
    assert lazy.wind.sel(level=500).isel(sample=1, time=[0, 2]).values.shape == (2, 16, 24)
    assert fields == [2]


def test_a_shorter_trajectory_ends_in_nan(encoded, drifting, tmp_path):
    for frames in (2, 3):
        drifting(1, frames).isel(sample=0).to_netcdf(tmp_path / f"run_{frames}.nc")
    u = encoded(sorted(tmp_path.glob("run_*"))).decode().u
    assert u.isnull().all(["x", "y"]).values.tolist() == [[False, False, True], [False] * 3]


def test_a_window_decodes_to_its_part_of_the_store(varied):
    window = varied.windows(2, "test")[1]
    part = varied.decode().isel(sample=2, time=slice(1, 3))
    xr.testing.assert_allclose(varied.decode(window), part, atol=1e-5)
    fields = varied.tokenizer.decode(varied.tokens(window))
    np.testing.assert_allclose(
        fields[:, 0], part.u.transpose("time", *varied.description.grid.dims), atol=1e-5
    )
    assert (window["parameters"].tolist(), window["parameters"].dtype) == ([30], np.float64)
    with pytest.raises(ps.UsageError, match="decode_frames"):
        varied.decode(next(iter(DataLoader(varied.windows(2), batch_size=2))))


def test_an_augmented_window_decodes_with_its_own_holes(encoded, drifting):
    given = drifting(1, 2).rename(rho="v")
    given.u[..., 0, 0] = np.nan
    store = encoded(given, {"vectors": "u:v"}, augment=True, split="train")
    np.testing.assert_allclose(store.decode(store.windows(2)[1]).u, -given.u[0, :, ::-1], atol=0.1)


def test_tokens_made_from_a_window_know_its_boundary(encoded, drifting):
    store = encoded(drifting(3))
    window, (mean, std) = store.windows(2)[0], store.description.statistics["u"]
    ids = {name: window[name][:, 0] for name in ("amplitude", "morphology")}
    fields = store.tokenizer.decode(PhaedraTokens(**ids, mean=mean, std=std))
    np.testing.assert_allclose(fields, store.decode(window).u, atol=1e-6)
    assert pickle.loads(pickle.dumps(window))["amplitude"].periodic == (True, True)
    assert PhaedraTokens({name: one[:, :2] for name, one in ids.items()}).periodic == (False, False)


def test_windows_slice_as_a_list_does(varied):
    windows = varied.windows(1)
    for part in (slice(1, 3), slice(None, None, -2), slice(9, None)):
        assert [w["start"] for w in windows[part]] == [0, 1, 2, 3][part]
    assert windows[::-1][1:][0]["start"] == 2 and "4 windows of 1 frames" in repr(windows)


@pytest.mark.warns("Times are uneven")
def test_windows_can_ignore_uneven_times(encoded, drifting):
    store = encoded(drifting(1, 5).assign_coords(time=[0, 1, 2, 4.5, 5.5]), split="train")
    assert [w["time"].tolist() for w in store.windows(3)] == [[0, 1, 2]]
    uneven = [w["time"].tolist() for w in store.windows(3, even=False)]
    assert uneven == [[0, 1, 2], [1, 2, 4.5], [2, 4.5, 5.5]]


def test_steady_data_has_windows_of_one_frame(encoded, drifting):
    given = drifting(5).isel(time=0, drop=True)
    store = encoded(given, split="train")
    assert (len(store.windows(1)), len(store.windows(2))) == (5, 0)
    xr.testing.assert_allclose(store.decode(store.windows(1)[3]), given.isel(sample=3), atol=0.1)
    assert store.manifest.fidelity["u"].rms_change is None


def test_datasets_rows_go_through_a_dataloader(encoded, drifting, tmp_path):
    given = drifting(3)
    given.u[0, 1, 0, 0] = np.nan
    store = encoded(given)
    rows = store.to_datasets(cache_dir=tmp_path / "cache")["train"].with_format("torch")
    batch = next(iter(DataLoader(rows, batch_size=4)))
    assert batch["amplitude"].tolist() == store.windows(4)[0]["amplitude"].reshape(4, -1).tolist()
    assert [bool(holes) for holes in batch["holes"]] == [False, True, False, False]


def test_a_plain_trainer_hands_a_model_the_keys_that_it_names(varied, tmp_path):
    from transformers import Trainer, TrainingArguments

    class Mean(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.nn.Parameter(torch.zeros(()))

        def forward(self, amplitude):
            return {"loss": (amplitude - self.level).abs().mean()}

    arguments = TrainingArguments(tmp_path / "run", max_steps=2, use_cpu=True, save_strategy="no")
    Trainer(model := Mean(), arguments, train_dataset=varied.windows(2)).train()
    assert model.level > 0


def test_a_store_prints_what_it_holds(varied):
    text = repr(varied)
    assert all(
        word in text for word in ("4 train", "wind@850", "periodic", varied.manifest.tokenizer)
    )


@pytest.mark.parametrize("points", [1, 3 * 16 * 24])
def test_the_size_of_a_batch_changes_nothing(encoded, drifting, monkeypatch, points):
    given = drifting(3).assign(rain=lambda d: np.maximum(d.u, 0), v=lambda d: d.u.where(d.u < 1))
    whole = encoded(given)
    monkeypatch.setattr(channels, "BATCH_POINTS", points)
    pieces = encoded(given)
    assert pieces.manifest.checksums == whole.manifest.checksums
    for name, measured in whole.manifest.fidelity.items():
        found = astuple(pieces.manifest.fidelity[name])
        np.testing.assert_allclose(np.array(found, float), np.array(astuple(measured), float), 1e-4)


def test_the_manifest_has_each_channels_error_and_change(encoded, drifting):
    given = drifting(3)
    store = encoded(given)
    for name, measured in store.manifest.fidelity.items():
        error, change = store.decode()[name] - given[name], given[name].diff("time")
        assert measured.rms_error == pytest.approx(float((error**2).mean()) ** 0.5, 1e-4)
        assert measured.rms_change == pytest.approx(float((change**2).mean()) ** 0.5)
        assert measured.dry_below is None


@pytest.mark.parametrize("declared", [(), "rain"])
def test_dry_points_stay_dry(encoded, declared):
    given = showers()
    given.rain[2, :3] = np.nan
    store = encoded(given, {"non_negative": declared})
    back = store.decode().rain.load()
    assert (back.values[given.rain == 0] == 0).all() and back.min() == 0
    assert back.isnull().equals(given.rain.isnull()) and abs(back - given.rain).mean() < 0.2
    # Without their dry points, as in a forecast, the threshold gets the dry share right.
    window = store.windows(6)[0]
    blurred = store.codec.decode_frames({n: window[n] for n in store.manifest.streams})[:, 0]
    dry, below = given.rain.values == 0, blurred <= store.manifest.fidelity["rain"].dry_below
    assert (blurred[dry] > 0).mean() > 0.2 and below[dry].mean() > 0.95
    assert below[given.rain.notnull()].sum() == pytest.approx(dry.sum(), 0.01)


@pytest.mark.parametrize("rounding", [-1e-6, 1e-6])
def test_so_do_zeros_that_packing_has_rounded(encoded, rounding):
    store = encoded(showers(2) + rounding)
    assert (store.decode().rain.values[showers(2).rain == 0] == 0).all()
    assert store.manifest.fidelity["rain"].dry_below > 0


def test_changed_ids_do_not_inherit_the_truths_dry_points(encoded):
    given = showers()
    store = encoded(given)
    first, last = store.windows(1)[0], store.windows(1)[5]
    rain = store.decode(first | {name: last[name] for name in store.manifest.streams}).rain
    assert ((rain[0] == 0) == (given.rain[5] == 0)).mean() > 0.93


def test_zeros_of_a_signed_field_are_not_special(encoded):
    given = showers().assign(rain=lambda d: d.rain - d.rain.roll(x=8))
    store = encoded(given)
    assert all(row.dry is None for row in store.rows()) and store.decode().rain.min() < -5


def test_a_large_error_gets_a_warning_that_names_a_better_choice(encoded, drifting):
    noise = drifting(3).assign(
        u=lambda d: d.u.copy(data=np.random.default_rng(0).random(d.u.shape))
    )
    with pytest.warns(DataWarning, match=r"much of u:.*standard deviation.*physics-2x2") as caught:
        error = encoded(noise, tokenizer="compact-4x4").manifest.fidelity["u"].rms_error
    assert encoded(noise, **caught[0].message.options).manifest.fidelity["u"].rms_error < error
    with pytest.warns(DataWarning, match="change between frames"):
        encoded(drifting(3, speed=0.02), tokenizer="compact-4x4")
    with warnings.catch_warnings(action="error", category=DataWarning):
        encoded(drifting(3))


def test_more_effort_is_recorded_and_lowers_the_error(encoded):
    plain, searched = (encoded(showers(2), effort=effort).manifest for effort in (1, 3))
    assert (plain.effort, searched.effort, plain.fingerprint) == (1, 3, searched.fingerprint)
    assert searched.fidelity["rain"].rms_error < plain.fidelity["rain"].rms_error


def test_a_released_store_has_the_new_methods():
    store = ps.TokenStore(Path(__file__).parent / "formats/1/store")
    expected = np.load(store.path.parent / "expected.npz")["decoded"]
    np.testing.assert_allclose(store.decode().u, expected, atol=1e-5)
    np.testing.assert_allclose(store.decode(store.windows(2)[3]).u, expected[1, 1:], atol=1e-5)
    assert store.manifest.fidelity == {}
    with pytest.raises(AttributeError, match=r"open the store with phaedra_stack\.TokenStore"):
        TokenStore(store.path).decode()


@pytest.mark.parametrize("size", [{"x": 37}, {"z": 6, "y": 12, "x": 18}], ids=["line", "volume"])
@pytest.mark.filterwarnings("ignore:Times are uneven")
def test_lines_and_volumes_come_back_with_their_holes_and_dry_points(encoded, tmp_path, size):
    dims, times = ("sample", "time", *size), [0, 1, 2.5, 3]
    points = np.ix_(*(np.arange(n) / n for n in (2, 4, *size.values())))
    given = xr.Dataset({"u": (dims, np.sin(2 * np.pi * sum(points)))}, {"time": times})
    given["wet"] = np.maximum(given.u, 0).transpose("sample", "time", *reversed(size))
    given.u[1, 2, ..., 3] = np.nan
    store = encoded(given, {"rank": len(size), "periodic": True}, split="train")
    ps.decode_store(store, tmp_path / "back.nc")
    written, window = xr.load_dataset(tmp_path / "back.nc"), store.windows(2, even=False)[4]
    xr.testing.assert_allclose(written, given, atol=0.3)
    assert (written.wet.values[given.wet == 0] == 0).all()
    xr.testing.assert_allclose(store.decode().load(), written, atol=1e-5)
    xr.testing.assert_allclose(store.decode(window), written.isel(sample=1, time=[1, 2]), atol=1e-5)
    assert window["time"].tolist() == [1, 2.5]
    assert window["amplitude"].shape == (2, 2, *store.tokenizer.token_grid(list(size.values())))
    assert PhaedraTokens(amplitude=window["amplitude"]).periodic == (True,) * len(size)


def test_a_volumes_augmented_copies_are_its_mirror_images(encoded):
    points = np.ix_(*(np.arange(n) / 9 for n in (3, 8, 8)))
    given = xr.Dataset({"rho": (("z", "y", "x"), np.sin(points[0] + 2 * points[1] + points[2]))})
    store = encoded(given, {"rank": 3}, augment=True)
    moves = symmetries(store.description)
    assert [window["symmetry"] for window in store.windows(1)] == [move.number for move in moves]
    for move, window in zip(moves, store.windows(1), strict=True):
        np.testing.assert_allclose(store.decode(window).rho, move.move(given.rho.values), atol=0.1)


def test_a_tokenizer_of_another_rank_is_refused_before_any_work(encoded, drifting, tmp_path):
    with pytest.raises(ps.PhaedraError, match="physics-4 for lines"):
        encoded(drifting(3).isel(y=0), {"rank": 1}, tokenizer="compact-4x4")
    with pytest.raises(ps.UsageError, match="effort=4"):
        encoded(drifting(3), effort=4)
    assert not list(tmp_path.iterdir())
