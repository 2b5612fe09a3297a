"""The commands as functions, on data in memory."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from transformers import TrainerCallback

import phaedra_stack as ps
from phaedra_ar.errors import SurrogateError
from phaedra_data import DataError, DataWarning, TokenStore, open_source
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError


def test_fields_in_memory_go_through_a_store_and_back(drifting, tmp_path):
    given = drifting(2)
    store = ps.encode(given.u, out=tmp_path / "store", periodic=True, split="train")
    assert isinstance(store, TokenStore)
    back = ps.decode(store)
    nmae = 100 * float(abs(back.u - given.u).mean() / given.u.std())
    assert store.errors.nmae.item() == pytest.approx(nmae, rel=1e-3)
    xr.testing.assert_allclose(xr.load_dataset(ps.decode(store, tmp_path / "back.nc")), back)
    chosen = store.manifest.tokenizer
    scores = ps.evaluate(given.u, tokenizer=chosen, reconstruction=back, periodic=True)
    assert scores.model.values.tolist() == [chosen, "reconstruction 1"]
    assert scores.nmae.values.ravel() == pytest.approx([nmae, nmae], rel=1e-3)


def test_a_function_gives_what_its_command_writes(phaedra, trained):
    paths = {"DATA": trained / "test.nc", "MODEL": trained / "model"}
    phaedra("forecast DATA --model MODEL --steps 2 --start 1 --out f.nc", **paths)
    predicted = ps.forecast(xr.load_dataset(paths["DATA"]), model=paths["MODEL"], steps=2, start=1)
    xr.testing.assert_equal(predicted.u.variable, xr.load_dataset("f.nc").u.variable)
    phaedra("forecast DATA --model MODEL --leads 0.2 --start 1 --out last.nc", **paths)
    xr.testing.assert_equal(predicted.u[:, 1:].variable, xr.load_dataset("last.nc").u.variable)
    phaedra("simulate poisson --resolution 8 --out p.nc")
    xr.testing.assert_equal(ps.simulate("poisson", resolution=8), xr.load_dataset("p.nc"))


class Counting(TrainerCallback):
    steps = 0

    def on_step_end(self, *_, **__):
        self.steps += 1


@pytest.mark.warns("read as periodic")
def test_trainings_take_keywords_a_settings_file_and_callbacks(trained, drifting, tmp_path):
    file, counter = tmp_path / "s.yaml", Counting()
    file.write_text(f"stores: {trained / 'tokens'}\nminutes: 9\ncontext: 2\nout: unused")
    model = ps.train_ar(config=file, out=tmp_path / "m", steps=2, callbacks=[counter])
    assert (model.context, model.training.steps, counter.steps) == (2, 2, 2)
    datasets = [drifting(1), drifting(1).u]
    ps.train_tokenizer(datasets, tmp_path / "t", steps=1, from_="compact-4x4", callbacks=[counter])
    assert counter.steps == 3
    assert len(PhaedraTokenizer.from_pretrained(tmp_path / "t").provenance.variables) == 3


def test_a_refusal_names_the_keyword_in_python_and_the_flag_in_a_command(refused, drifting):
    drifting(1).to_netcdf("in.nc")
    with pytest.raises(ps.PhaedraError, match=r"^`steps` does not apply without `model`\."):
        ps.evaluate("in.nc", steps=2)
    assert "--steps does not apply without --model" in refused("evaluate in.nc --steps 2")
    with pytest.raises(ps.PhaedraError, match="`stride` cannot change it"):
        ps.inspect(open_source("in.nc"), stride=2)
    with pytest.raises(TypeError, match="Did you mean periodic"):
        ps.encode("in.nc", "store", perodic=True)


@pytest.mark.parametrize("error", [DataError, TokenizerError, SurrogateError, ps.UsageError])
def test_one_error_catches_all(error):
    with pytest.raises((ps.PhaedraError, OSError), match="cause"):
        raise error("cause")


def test_scores_replace_neither_an_input_nor_each_other(refused, drifting):
    Path("runs").mkdir()
    drifting(1).to_netcdf("runs/a.nc")
    assert "input" in refused("evaluate runs --json runs/a.nc --overwrite")
    assert "same" in refused("evaluate runs --json same --report ./same")


def test_every_function_names_the_files_that_it_skips(phaedra, drifting):
    Path("runs").mkdir()
    drifting(1).to_netcdf("runs/a.nc")
    Path("runs/b.dump").write_bytes(b"unknown")
    with pytest.warns(DataWarning, match="Skipped .*b.dump"):
        ps.evaluate("runs")


@pytest.mark.parametrize(("dims", "caption"), [("x", "time upwards"), ("zyx", "three slices")])
def test_lines_and_volumes_are_scored_and_pictured(phaedra, dims, caption):
    axes = [xr.DataArray(np.arange(16) / 16, dims=dim) for dim in ("time", *dims)]
    wave = sum(np.sin(2 * np.pi * (axis - axes[0][:3])) for axis in axes[1:]).rename("u")
    wave.transpose("time", *dims).to_netcdf("in.nc")
    (wave + 0.1 * wave.std()).to_netcdf("raised.nc")
    flags = f"--rank {len(dims)} --periodic --report r.html"
    printed = phaedra(f"evaluate in.nc --reconstruction raised.nc {flags}").out
    assert printed.splitlines()[1].split()[:4] == ["u", "10.000", "10.000", "10.000"]
    assert caption in Path("r.html").read_text()


@pytest.mark.warns("read as periodic")
def test_a_reconstruction_in_other_units_is_converted(drifting):
    given = drifting(1).u
    other = (100 * (given + 0.1 * given.std())).assign_attrs(units="cm s-1")
    assert ps.evaluate(given, reconstruction=other).nmae.item() == pytest.approx(10)


def test_data_of_another_rank_than_the_models_is_sent_to_a_training(refused, drifting):
    drifting(1).isel(y=0).to_netcdf("lines.nc")
    message = refused("forecast lines.nc --model compact-flows --steps 1 --out f.nc")
    assert "is for a plane" in message and "encode --rank 1 and train-ar" in message
