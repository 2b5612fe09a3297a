"""No frame that a model was trained on is scored, and no baseline sees the answer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import phaedra_stack as ps
from phaedra_data import DataWarning, open_source
from phaedra_data.core.digests import field_digest
from phaedra_stack.evaluation.baselines import climatology_of
from phaedra_stack.evaluation.comparison import Comparison
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.training_data import FILE, sampling
from phaedra_stack.training_data.frames import FrameIndex, StoreFrames

FORMATS = Path(__file__).parent / "formats"
YEAR = 365.2425 * 86_400
# The models here are trained for one step.
pytestmark = pytest.mark.filterwarnings("ignore:.*The model is worse than")


def wandering(frames, seed=0, kept=0.8, hours=6):
    """A dated series on 8x8 points: a daily cycle, and anomalies that keep a share in each step."""
    x = np.arange(8) * np.pi / 4
    shapes = np.array([np.sin(x[:, None] + k * x + p) for k in (-1, 0, 1) for p in (0, np.pi / 2)])
    weights = np.random.default_rng(seed).standard_normal((frames, len(shapes)))
    for frame in range(1, frames):
        weights[frame] = kept * weights[frame - 1] + (1 - kept**2) ** 0.5 * weights[frame]
    elapsed = np.arange(frames) * hours
    values = np.tensordot(weights, shapes, 1) + 3 * np.cos(np.pi * elapsed / 12)[:, None, None]
    times = np.datetime64("2001-01-01", "ns") + elapsed.astype("timedelta64[h]")
    fields = {"u": (("time", "y", "x"), values.astype("float32"))}
    return xr.Dataset(fields, {"time": times, "y": x, "x": x}, {"boundary": "periodic"})


def starts(scores):
    return list(zip(scores.trajectory.values.tolist(), scores.start.values.tolist(), strict=True))


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """A folder with a `model` that was trained on the first 32 frames of `wandering(40)`."""
    folder = tmp_path_factory.mktemp("series")
    store = ps.encode(wandering(40), folder / "store", tokenizer="physics-2x2")
    ps.train_ar(store, folder / "model", steps=1, given="none")
    return folder


@pytest.fixture(scope="module")
def model(series):
    return ps.Forecaster.from_pretrained(series / "model")


@pytest.mark.warns("Left out")
def test_trained_runs_are_left_out_and_the_others_score_as_they_do_alone(phaedra, trained):
    runs, model = xr.load_dataset(trained / "train.nc"), trained / "model"
    with pytest.warns(DataWarning, match="Left out 80 frames"):
        scores = ps.evaluate(runs, model=model)
    assert starts(scores) == [(number, 0) for number in range(20, 24)]
    alone = ps.evaluate(runs.isel(sample=slice(20, None)), model=model)
    np.testing.assert_allclose(scores.trajectory_rmse, alone.trajectory_rmse, 1e-4)
    runs.isel(sample=[22, 3]).to_netcdf("copy.nc")
    printed = phaedra("evaluate copy.nc --model M --json s.json", M=model)
    record = json.loads(Path("s.json").read_text())
    assert "Left out 4 frames" in printed.out and "--split all" in printed.err
    assert (record["trajectories"], record["frames_left_out"]) == (1, 4)
    assert "frames a second" in printed.out
    assert ps.evaluate("copy.nc", model=model, split="ALL").sizes["forecast"] == 2
    square = runs.isel(sample=[0, 21, 22, 1]).coarsen(sample=2).construct(sample=("run", "member"))
    assert starts(ps.evaluate(square, model=model)) == [(1, 0), (2, 0)]


@pytest.mark.warns("Left out")
def test_a_series_is_scored_after_its_training_frames(model):
    data = wandering(40)
    scores = ps.evaluate(data, model=model)
    assert starts(scores) == [(0, 31)] and scores.sizes["step"] == 8
    again = ps.evaluate(data, model=model, steps=2, every=3)
    assert starts(again) == [(0, 31), (0, 34), (0, 37)]
    assert starts(ps.evaluate(data, model=model, steps=2, start=0, every=5)) == [(0, 35)]
    with pytest.raises(ps.UsageError, match="start=31 and steps=8"):
        ps.evaluate(data, model=model, start=3)
    with pytest.raises(ps.UsageError, match="start=31 and steps=8"):
        ps.evaluate(data, model=model, steps=9)
    with pytest.raises(ps.UsageError, match=r"trained on every frame.*split='all'"):
        ps.evaluate(data.isel(time=slice(30)), model=model)
    with pytest.warns(DataWarning, match="these scores flatter it"):
        named = ps.evaluate(data.isel(time=slice(30)), model=model, start=2, steps=1)
    assert (starts(named), named.split) == ([(0, 2)], "training")


@pytest.mark.parametrize(
    ("copy", "start"),
    [
        (lambda data: data.astype("float64"), 31),
        (lambda data: data.isel(time=slice(20, None)), 11),
        (lambda data: data.isel(time=slice(20, None)).assign_coords(time=data.time[:20]), 11),
        (lambda data: data.isel(y=slice(None, None, -1)).transpose("x", "time", "y"), 31),
        (lambda data: data.drop_isel(time=[9, 10]), 29),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out", "ignore:Times are uneven")
def test_a_copy_is_recognised(model, tmp_path, copy, start):
    copy(wandering(40)).to_netcdf(tmp_path / "a.nc", encoding={"u": {"chunksizes": (2, 2, 2)}})
    assert starts(ps.evaluate(tmp_path / "a.nc", model=model, steps=1)) == [(0, start)]


def test_another_run_with_the_same_times_and_start_is_scored_whole(model):
    other = wandering(6, seed=1)
    other.u[0] = wandering(40).u[0]
    scores = ps.evaluate(other, model=model)
    assert (starts(scores), scores.sizes["step"], scores.frames_left_out) == ([(0, 0)], 5, 0)


@pytest.mark.warns("Left out")
@pytest.mark.warns("tokens lose much")
def test_a_fine_tuned_model_and_a_rival_keep_their_frames_out(series, model, tmp_path):
    store = ps.encode(
        wandering(12, seed=1), tmp_path / "store", split="train", tokenizer="compact-4x4"
    )
    tuned = ps.train_ar(store, tmp_path / "tuned", from_=series / "model", steps=1)
    assert starts(ps.evaluate(wandering(40), model=tuned, steps=1)) == [(0, 31)]
    longer = wandering(14, seed=1)
    assert starts(ps.evaluate(longer, model=model, against=tuned)) == [(0, 11)]


@pytest.mark.parametrize("options", [{"task": "fill"}, {"task": "map", "given": "a"}])
@pytest.mark.warns("Left out")
def test_maps_and_fills_score_only_unseen_frames(tmp_path, options):
    data = wandering(10).assign(a=wandering(10, seed=2).u)
    model = ps.train_ar(ps.encode(data, tmp_path / "store"), tmp_path / "m", steps=1, **options)
    assert starts(ps.evaluate(data, model=model)) == [(0, 8), (0, 9)]
    with pytest.raises(ps.UsageError, match="trained on every frame"):
        ps.evaluate(data.isel(time=[2, 3]), model=model)


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.filterwarnings("ignore:At step")
@pytest.mark.warns("Left out")
def test_older_stores_are_recognised_by_their_ids(tmp_path, version):
    from format_examples import runs

    model = ps.train_ar(FORMATS / version / "store", tmp_path / "model", steps=1)
    data = runs()
    data.u[1] = data.u[1].values[..., ::-1, :].copy()
    assert starts(ps.evaluate(data, model=model)) == [(1, 0)]
    older = ps.evaluate(data, model=FORMATS / version / "surrogate")
    assert older.split == "unknown" and older.sizes["forecast"] == 3
    assert not [name for name in older if "climatology" in name or "damped" in name]


def found_among(stored, trained, scored, first_time=0):
    """Frames are letters, and a dot is a uniform one. Returns the scored ones that are kept."""
    runs = stored.split()
    times = np.concatenate([np.arange(len(run)) for run in runs]).astype("float32")
    digests = np.array([[field_digest(np.array([0, ord(c)]))] for c in "".join(runs) + scored])
    known, new = np.split(digests, [len(times)])
    frames = StoreFrames(["u"], [2], known, times, np.arange(len(times)) < trained, times == 0)
    uniform, times = np.array(list(scored)) == ".", first_time + np.arange(len(scored))
    found = FrameIndex(frames, ["u"]).trained(new, times, uniform)
    return "".join(np.where(found, "-", list(scored)))


@pytest.mark.parametrize(
    ("stored", "trained", "scored", "first_time", "kept"),
    [
        ("abcd aefg", 8, "axyz", 0, "axyz"),
        ("abcd aefg", 8, "aefg", 0, "----"),
        ("abzz cdzz", 8, "efzz", 0, "efzz"),
        ("a..b..c.", 5, "a..b..c.", 0, "-----.c."),
        ("a..b..c.", 5, "x..y..z.", 0, "x..y..z."),
        ("a..b..c.", 5, "....", 20, "...."),
        ("ab..c.de", 6, "b..c.de", 50, "-----de"),
        ("ab..", 4, "ab....x", 0, "----..x"),
        ("abcabcabc", 7, "abcabcabc", 0, "-------bc"),
        ("abcd", 4, "abcdabcd", 0, "----abcd"),
        ("a b c", 2, "b", 0, "-"),
        ("a b c", 2, "c", 0, "c"),
    ],
)
def test_frames_that_only_look_alike_are_kept(stored, trained, scored, first_time, kept):
    assert found_among(stored, trained, scored, first_time) == kept


def test_a_digest_ignores_the_number_type_but_no_difference_that_it_resolves():
    field = np.array([0.1, -0.0, np.nan, 2.0])
    assert field_digest(field) == field_digest(np.array([0.1, 0, -np.nan, 2], ">f4"))
    assert field_digest(1e9 + field) != field_digest(1e9 + 2 * field)
    assert field_digest(1e-60 * field) != field_digest(2e-60 * field)


@pytest.mark.warns("Left out")
def test_a_climatology_that_took_the_validation_frames_keeps_them_out_too(series, tmp_path):
    model = ps.train_ar(series / "store", tmp_path / "model", steps=1, given="time_of_day")
    scores = ps.evaluate(wandering(40), model=model, steps=1)
    assert starts(scores) == [(0, 35)] and scores.climatology_frames == 36


@pytest.mark.warns("Left out")
@pytest.mark.warns("read as periodic")
def test_the_saved_climatology_is_that_of_the_training_split(model):
    data, [saved] = wandering(40), model.training_data.climatologies
    training = data.u.isel(time=slice(32))
    scores = ps.evaluate(data, model=model, steps=2)
    expected = ((data.u[32:34] - training.mean("time")) ** 2).mean(["x", "y"]) ** 0.5
    np.testing.assert_allclose(scores.climatology_rmse[0], expected, 0.01)
    assert saved.frame_count == scores.climatology_frames == 32
    named = ps.evaluate(data, model=model, steps=2, climatology=training.to_dataset())
    for method in ("seasonal_climatology", "damped_persistence"):
        np.testing.assert_allclose(scores[f"{method}_rmse"], named[f"{method}_rmse"], 0.02)


def test_monthly_data_get_their_monthly_means():
    data = wandering(48).assign_coords(time=xr.date_range("2001-01-01", periods=48, freq="MS"))
    source = open_source(data)
    climatology = climatology_of(source, source.description)
    means = data.u.groupby("time.month").mean()
    for seconds, mean in zip(source.description.times(0)[:12], means, strict=True):
        np.testing.assert_allclose(climatology.seasonal("u", seconds, YEAR), mean, atol=0.03)


def test_a_set_of_forecasts_has_the_climatology_of_its_valid_times():
    series = wandering(12)
    runs = series.u.coarsen(time=2).construct(time=("time", "step"), keep_attrs=True)
    leads = np.array([0, 6], "timedelta64[h]").astype("timedelta64[ns]")
    source = open_source(runs.assign_coords(time=series.time.values[::2], step=leads))
    morning = open_source(series).description.times(0)[5]
    found = climatology_of(source, source.description).seasonal("u", morning, YEAR)
    np.testing.assert_allclose(found, series.u[1::4].mean("time"), atol=0.01)


def test_one_day_has_no_climatology_by_the_hour():
    source = open_source(wandering(6).assign_coords(time=xr.date_range("2001", None, 6, "20min")))
    assert not len(climatology_of(source, source.description).sizes)


def test_damped_persistence_is_the_best_forecast_of_a_red_noise(model):
    training, data = wandering(3000, seed=3), wandering(30, seed=4)
    scores = ps.evaluate(data, model=model, steps=3, start=4, climatology=training)
    source = open_source(training)
    climatology = climatology_of(source, source.description)
    [kept], times = climatology.autocorrelations, source.description.times(0)
    assert kept == pytest.approx(0.8, abs=0.03)
    anomalies = [data.u[t] - climatology.seasonal("u", times[t], YEAR) for t in range(4, 8)]
    expected = [((kept**k * anomalies[0] - anomalies[k]) ** 2).mean() ** 0.5 for k in (1, 2, 3)]
    np.testing.assert_allclose(scores.damped_persistence_rmse[0], expected, 1e-4)


def test_a_large_store_is_sampled_and_no_mean_is_a_single_frame(series, monkeypatch):
    store = ps.TokenStore(series / "store")
    monkeypatch.setattr(sampling, "MOST_DATED_FRAMES", 20)
    data = [
        sampling.Decoded(store, lambda at, _: store.codec.decode_rows([store.row(*p) for p in at]))
    ]
    sampled = sampling.training_climatology(data, ["u"])
    assert sampled.frame_count == 20 and sampled.sizes.min() > 1
    monkeypatch.setattr(sampling, "MOST_VALUES", 100)
    assert not sampling.training_climatology(data, ["u"]).departures.size
    [span] = store.manifest.splits["train"]
    store.manifest = replace(store.manifest, splits={"train": [span._replace(stop=1)]})
    assert sampling.training_climatology(data, ["u"]) is None


def test_the_speed_counts_the_forecast_and_not_the_scoring(model, monkeypatch):
    clock, frames, compared = [0.0], Forecast.frames, Comparison.scores

    def slow_frames(self, trajectory):
        for frame in frames(self, trajectory):
            clock[0] += 0.25
            yield frame

    def slow_scores(self):
        clock[0] += 100
        return compared(self)

    monkeypatch.setattr(Forecast, "frames", slow_frames)
    monkeypatch.setattr(Comparison, "scores", slow_scores)
    monkeypatch.setattr("phaedra_stack.evaluation.scores.perf_counter", lambda: clock[0])
    assert ps.evaluate(wandering(4, seed=1), model=model, members=2).frames_per_second == 4


def test_a_damaged_record_is_refused(series, tmp_path):
    file = shutil.copytree(series / "model", tmp_path / "model") / FILE
    file.write_bytes(file.read_bytes()[:-1] + b"\x07")
    with pytest.raises(ps.UsageError, match=f"{FILE} is damaged"):
        ps.Forecaster.from_pretrained(file.parent)


def test_scores_and_reports_name_no_folder_and_no_contact(series, tmp_path):
    data, files = wandering(3, seed=1), []
    data.attrs |= {"history": "secret", "contact": "secret@example.org"}
    for folder in ("secret-a", "secret-b"):
        (tmp_path / folder).mkdir()
        files.append(tmp_path / folder / "run.nc")
        data.to_netcdf(files[-1])
    shutil.copytree(series / "model", model := tmp_path / "secret-a/model")
    written = {"json": tmp_path / "s.json", "report": tmp_path / "r.html", "overwrite": True}
    for options in ({"model": model, "against": model}, {"reconstruction": files}):
        scores = ps.evaluate(files[0], **options, **written)
        assert "secret" not in written["json"].read_text() + written["report"].read_text()
    assert scores.model.values.tolist() == ["run.nc 1", "run.nc 2"]
