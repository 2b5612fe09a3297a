"""Stores, forecasts and scores on the user's own mesh, at other resolutions, and downscaled."""

import json
import warnings

import numpy as np
import pytest
import xarray as xr
from scipy.spatial import Delaunay

import phaedra_stack as ps
from phaedra_data import DataWarning

QUICK = {"steps": 2, "batch_size": 2}


def wave(x, y, time):
    return np.sin(2 * x + 0.3 * time) + np.cos(3 * y - 0.2 * time)


def on_a_mesh(radius=0.2, times=range(12), count=16):
    """A UGRID dataset of triangles around a hole, with `u` on the nodes and `p` on the faces."""
    side, turn = np.linspace(0, 1, count), np.linspace(0, 2 * np.pi, 20, endpoint=False)
    points = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    ring = 0.5 + radius * np.column_stack([np.cos(turn), np.sin(turn)])
    points = np.vstack([ring, points[np.hypot(*(points - 0.5).T) > radius + 0.03]])
    cells = Delaunay(points).simplices
    cells, times = cells[(cells >= len(ring)).any(1)], np.array(times, float)
    links = {"node_coordinates": "node_x node_y", "face_node_connectivity": "corners"}
    return xr.Dataset(
        {
            "u": (("time", "n_node"), wave(*points.T, times[:, None])),
            "p": (("time", "n_face"), wave(*points[cells].mean(1).T[::-1], times[:, None])),
            "corners": (("n_face", "three"), cells, {"history": "made by me@example.org"}),
            "mesh": ((), 0, {"cf_role": "mesh_topology", **links}),
        },
        {"time": times, "node_x": ("n_node", points[:, 0]), "node_y": ("n_node", points[:, 1])},
    )


def on_a_grid(x, y=None, times=range(12), name="u"):
    y, times = x if y is None else y, np.array(times, float)
    values = wave(x[:, None], y, times[:, None, None])
    return xr.Dataset({name: (("time", "x", "y"), values)}, {"time": times, "x": x, "y": y})


def centres(count):
    return (np.arange(count) + 0.5) / count


def train(folder, data, reading=(), **options):
    store = ps.encode(data, folder / "store", split="train", **dict(reading))
    ps.train_ar(store, out=folder / "model", **QUICK, **options)
    return ps.Forecaster.from_pretrained(folder / "model")


@pytest.fixture(scope="module")
def mesh_model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("mesh"), on_a_mesh())


@pytest.mark.warns("spectral metrics leave out")
def test_a_store_decodes_on_the_mesh_and_reports_both_losses(phaedra, refused, tmp_path):
    pytest.importorskip("vtkmodules")
    (data := on_a_mesh(times=range(3))).to_netcdf("in.nc")
    assert "from a mesh of" in phaedra("inspect in.nc").out
    assert "nRMSE of regridding" in phaedra("encode in.nc --regrid 24 --out store").out
    assert b"example.org" not in (tmp_path / "store/coordinates.nc").read_bytes()
    decoded = ps.decode("store")
    np.testing.assert_array_equal(decoded.corners, data.corners)
    for name in ("u", "p"):
        xr.testing.assert_allclose(decoded[name], data[name], atol=0.1)
    for out in ("a.nc", "a.xdmf", "a.pvd"):
        phaedra(f"decode store --out {out}")
        np.testing.assert_allclose(ps.inspect(out).own_field(0, 2, "p"), decoded.p[2], atol=1e-5)
        assert "exists" in refused(f"decode store --out {out}")
        phaedra(f"decode store --out {out} --overwrite")
    assert ps.evaluate("in.nc", reconstruction="a.pvd").nrmse.max() < 5
    assert "not at the points of the mesh" in refused("encode in.nc --max-error u=0.1 --out other")


def test_a_grid_that_no_even_one_keeps_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("phaedra_data.core.limits.MAX_CHOSEN_POINTS", 2**14)
    data = on_a_grid(np.geomspace(1e-7, 1, 30), centres(8), times=[0])
    data["u"] += np.sin(np.log(data.x))
    with pytest.raises(ps.PhaedraError, match=r"too graded.*regrid=60"):
        ps.encode(data, tmp_path / "store")
    with pytest.warns(DataWarning, match="loses much of u"):
        store = ps.encode(data, tmp_path / "store", regrid=60)
    assert store.errors.regridding_nrmse > 20


def test_a_forecast_and_its_scores_are_on_the_nodes_of_another_mesh(mesh_model):
    data = on_a_mesh(0.15, range(20, 26), count=21)
    forecast = mesh_model.forecast(data, 2, start=3)
    assert forecast.u.notnull().all() and forecast.p.dims == ("time", "n_face")
    scores = ps.evaluate(data, model=mesh_model, steps=2, start=3, members=2)
    for name, along in (("u", "n_node"), ("p", "n_face")):
        truth, found = data[name][4:], scores.sel(variable=name)
        for score, estimate in (("rmse", forecast[name]), ("persistence_rmse", data[name][3])):
            rmse = np.sqrt(((truth - estimate) ** 2).mean(along))
            np.testing.assert_allclose(found[score], rmse, rtol=1e-3)
        assert (found.rmse < 2 * found.persistence_rmse).all()


def test_a_mesh_elsewhere_is_refused(mesh_model):
    data = on_a_mesh()
    for shift, cause in ((0.5, "does not cover"), (5, "lies outside")):
        with pytest.raises(ps.PhaedraError, match=cause):
            ps.forecast(data.assign_coords(node_x=data.node_x + shift), mesh_model, 1)


def test_a_map_predicts_around_a_body_from_its_mesh_alone(tmp_path):
    for i, radius in enumerate((0.1, 0.15, 0.2, 0.25)):
        on_a_mesh(radius).isel(time=0, drop=True).to_netcdf(tmp_path / f"body_{i}.nc")
    model = train(tmp_path, list(tmp_path.glob("*.nc")), task="map", given="wall_distance")
    assert model.description.regridding is None, "The shapes are not the model's to share."
    unseen = on_a_mesh(0.18).isel(time=0, drop=True)
    predicted = ps.predict(unseen.drop_vars(["u", "p"]), model)
    assert predicted.p.shape == unseen.p.shape and predicted.u.notnull().all()
    error = np.linalg.norm(predicted.p - unseen.p) / np.linalg.norm(unseen.p)
    scores = ps.evaluate(unseen, model=model).sel(variable="p")
    assert float(scores.relative_l2) == pytest.approx(100 * error, rel=1e-3)


@pytest.mark.warns("was regridded")
def test_an_input_at_another_spacing_is_regridded(tmp_path):
    model, fine = train(tmp_path, on_a_grid(centres(16))), on_a_grid(centres(48))
    with pytest.warns(DataWarning, match="regridded to the model's grid"):
        forecast = ps.forecast(fine.isel(x=slice(None, None, -1)), model, 2)
    by_hand = model.forecast(fine.coarsen(x=3, y=3).mean(), 2)
    np.testing.assert_allclose(forecast.u, by_hand.u, atol=1e-4)
    stretched = on_a_grid(np.linspace(0, 1, 30) ** 1.5, centres(16))
    forecast = model.forecast(stretched, 2)
    np.testing.assert_array_equal(forecast.x, stretched.x)
    assert abs(forecast.u.interp(x=by_hand.x) - by_hand.u.values).max() < 0.05
    with pytest.raises(ps.PhaedraError, match="grids disagree"):
        model.forecast(fine.isel(x=slice(24)), 1)


def test_a_model_that_kept_its_stretched_grid_takes_it_as_it_is(tmp_path):
    data = on_a_grid(np.linspace(0.1, 1, 16) ** 2, centres(16))
    model = train(tmp_path, data, {"regrid": "none"})
    with warnings.catch_warnings(record=True) as caught:
        forecast = ps.forecast(data, model, 1)
    assert not any("regrid" in str(warning.message) for warning in caught)
    xr.testing.assert_equal(forecast, ps.forecast(data, model, 1, regrid="none"))


def test_a_map_downscales_a_coarse_file(phaedra, tmp_path):
    fine = on_a_grid(centres(16), name="t")
    fine.to_netcdf("fine.nc")
    fine.coarsen(x=4, y=4).mean().to_netcdf("coarse.nc")
    phaedra("encode coarse.nc fine.nc --regrid fine.nc --out store")
    phaedra("train-ar store --task map --given t_coarse --steps 2 --out model")
    assert "regridded" not in phaedra("predict coarse.nc --model model --members 2 --out a.nc").err
    predicted = xr.load_dataset("a.nc").t
    np.testing.assert_array_equal(predicted.x, fine.x)
    assert abs(predicted.mean("member") - fine.t).mean() < 0.1
    phaedra("evaluate coarse.nc fine.nc --model model --json scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())["variables"]["t"]
    assert scores["rmse"]["forecast"][0] < 0.15
