from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    notebook, found = nbformat.read(EXAMPLES / name, as_version=4), {}
    nbformat.validate(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, found)
    return found


@pytest.mark.slow
@pytest.mark.warns("Left out")
@pytest.mark.skipif(not find_spec("iris_sample_data"), reason="iris-sample-data is not installed")
def test_the_second_notebook_scores_an_ensemble_of_a_real_series(phaedra):
    found = run("real_series.ipynb")
    scores = found["scores"].mean(["variable", "step"])
    assert found["model"].training.chosen and found["ensemble"].sizes["member"] == 8
    assert scores.crps < scores.mae and scores.rmse < scores.persistence_rmse


def test_the_notebook_learns_its_problem_and_recovers_the_speed(phaedra):
    found = run("own_problem.ipynb")
    assert (found["scores"].vrmse < 0.3 * found["scores"].persistence_vrmse).all()
    assert found["loss_after"] < found["loss_before"]
    assert found["speed"].item() == pytest.approx(0.6, abs=0.05)
    tuned = found["ps"].evaluate(found["test"], model="dye-tuned")
    assert (tuned.vrmse != found["scores"].vrmse).all()
