import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

from phaedra_data import TokenStore, open_source
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, PhaedraTokens

SAMPLES = sorted((Path(__file__).parents[2] / "shared" / "samples").glob("*_*"))


def scores(file="scores.json"):
    return json.loads(Path(file).read_text())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
@pytest.mark.slow
def test_real_files_need_no_flags(phaedra, sample):
    assert "Channels" in phaedra("inspect FILE", FILE=sample).out
    phaedra("encode FILE --out store", FILE=sample)
    phaedra("decode store --out back.nc")
    phaedra("evaluate FILE --reconstruction back.nc --json scores.json", FILE=sample)
    assert scores()["nmae"] < {"matjl": 60, "neuralgcm": 20}.get(sample.name.split("_")[0], 12)
    if sample.suffix == ".nc":
        given, back = xr.load_dataset(sample), xr.load_dataset("back.nc")
        for name in open_source(sample).description.variables:
            # NEMO's own time axis is a counter, which comes back as the frames' dates.
            xr.testing.assert_equal(back[name].variable.isnull(), given[name].variable.isnull())
            assert back[name].attrs.get("units") == given[name].attrs.get("units")


@pytest.mark.slow
def test_the_bundled_tokenizer_meets_its_figure_on_the_yardstick(phaedra, shared):
    phaedra("evaluate FOLDER --json scores.json", FOLDER=shared / "yardstick")
    assert len(scores()["variables"]) == 20
    assert scores()["nmae"] <= 1.05


def test_decode_gives_back_the_inputs_form(phaedra, drifting):
    given = (
        drifting(3).transpose("y", "time", "sample", "x").assign(Re=("sample", [1e2 / 3, 200, 300]))
    )
    given["solid"] = ((given.x < 0.2) & (given.y > 0.8)).astype("int8")
    given.u[3, 1] = given.u[5, 2] = np.nan
    given["rain"] = np.maximum(given.rho - 3.5, 0)
    given.to_netcdf("in.nc")
    phaedra("encode in.nc --out store --mask solid --parameters Re --non-negative rain")
    phaedra("decode store --out back.nc")
    back, fields = xr.load_dataset("back.nc"), ["u", "rho", "rain"]
    xr.testing.assert_allclose(back[fields], given[fields].where(given.solid == 0), atol=0.12)
    xr.testing.assert_equal(back[["solid", "Re"]], given[["solid", "Re"]])
    assert (back.attrs, back.u.attrs, back.rain.min()) == (given.attrs, given.u.attrs, 0)
    assert TokenStore("store").description.parameters == {"Re": (1e2 / 3, 200, 300)}


def test_groups_come_back_at_their_paths(phaedra, drifting):
    field = drifting(1).rho.values[0, 0]
    with h5py.File("in.h5", "w") as file:
        file["state/density/data"], file["state/energy/data"] = field, field
    phaedra("encode in.h5 --out store --variables density")
    phaedra("decode store --out back.nc")
    with h5py.File("back.nc") as file:
        assert list(file["state"]) == ["density"]
        np.testing.assert_allclose(file["state/density/data"], field, atol=0.1)


def test_a_store_opens_in_datasets_and_holds_the_tokenizers_ids(trained, tmp_path):
    import datasets

    loaded, store = (
        datasets.load_dataset(str(trained / "tokens"), cache_dir=tmp_path),
        TokenStore(trained / "tokens"),
    )
    assert {name: len(split) for name, split in loaded.items()} == {
        "train": 80,
        "validation": 8,
        "test": 8,
    }
    row, given = loaded["test"][5], xr.load_dataset(trained / "train.nc")
    assert (row["source"], row["trajectory"], row["time"]) == ("train.nc", 23, 0.1)
    mean, std = store.description.statistics["u"]
    np.testing.assert_allclose((mean, std), (given.u[:20].mean(), given.u[:20].std()), atol=1e-12)
    tokens = PhaedraTokenizer.from_pretrained(store.manifest.tokenizer).encode(
        given.u[23, 1].values, mean, std, True
    )
    assert row["morphology"][: tokens.morphology.numel()] == tokens.morphology.ravel().tolist()
    np.testing.assert_array_equal(store.windows(2, "test")[4]["amplitude"][0, 0], tokens.amplitude)


def test_evaluate_scores_any_reconstruction(phaedra, refused, drifting):
    given = drifting(2)
    given.to_netcdf("in.nc")
    shifted = given + 0.05 * given.std()
    shifted.isel(x=slice(None, None, -1)).transpose(..., "y", "x").to_netcdf("other.nc")
    phaedra("evaluate in.nc --reconstruction other.nc --stride 1 --json scores.json")
    assert (scores()["nmae"], scores()["variables"]["u"]["nrmse"]) == pytest.approx((5, 5))
    given.isel(time=[0]).to_netcdf("short.nc")
    assert "same frames" in refused("evaluate in.nc --reconstruction short.nc")


def test_encode_reports_errors_and_fields_out_of_range(phaedra, drifting):
    drifting(1).to_netcdf("in.nc")
    Path("s.yaml").write_text("u: {mean: 0, std: 0.01}\nrho: {mean: 3, std: 1}")
    printed = phaedra("encode in.nc --out store --statistics s.yaml")
    assert "warning: u is out of range" in printed.err and "rho is" not in printed.err
    errors = {line.split()[0]: line.split()[1] for line in printed.out.splitlines()}
    assert float(errors["rho"]) < 1 and float(errors["u"]) < 10


def test_augmented_copies_are_trained_on_and_not_decoded(phaedra, drifting):
    given = drifting(3, frames=2).rename(rho="v")
    given.to_netcdf("in.nc")
    phaedra("encode in.nc --out store --augment --vectors u:v")
    store = TokenStore("store")
    assert (len(store.windows(2)), len(store.windows(2, "test")), len(list(store.rows()))) == (
        8,
        0,
        6,
    )
    mean, std = store.description.statistics["u"]
    mirrored = PhaedraTokens(
        {n: ids[0] for n, ids in store.row(0, 1, 1).streams.items()},
        mean=mean,
        std=std,
        periodic=True,
    )
    np.testing.assert_allclose(
        PhaedraTokenizer.from_pretrained(store.manifest.tokenizer).decode(mirrored),
        -given.u[0, 1, ::-1],
        atol=0.05,
    )


def test_the_authors_tokens_are_imported(phaedra, refused):
    config = PhaedraConfig.from_preset(
        "paper-4x4", width=32, multipliers=[1, 1, 1], encoder_depth=1, decoder_depth=1
    )
    tokenizer = PhaedraTokenizer(config)
    tokenizer.save_pretrained("theirs")
    ids, dims = (
        np.random.default_rng(0).integers(1000, size=(4, 2, 3, 3)),
        ("member", "time", "token_x", "token_y"),
    )
    attrs = {
        "morphology_offset": 1024,
        "split_train_range": "0:1",
        "split_val_range": "1:2",
        "split_test_range": "2:4",
    }
    xr.Dataset(
        {"u_amp": (dims, ids.astype("i2")), "u_morph": (dims, 8 * ids + 1024)}, attrs=attrs
    ).to_netcdf("tokens.nc")
    assert "authors' weights and statistics" in refused("encode tokens.nc --out store")
    phaedra("encode tokens.nc --out store --tokenizer theirs --statistics ce-kh")
    assert [len(spans) for spans in TokenStore("store").manifest.splits.values()] == [1, 1, 2]
    phaedra("decode store --out back.nc")
    expected = tokenizer.decode(
        PhaedraTokens(morphology=8 * ids, amplitude=ids, mean=-0.016416, std=0.112603)
    )
    np.testing.assert_allclose(xr.load_dataset("back.nc").u, expected, atol=1e-6)
