from pathlib import Path

import nbformat
import pytest

NOTEBOOK = Path(__file__).parents[1] / "examples" / "own_problem.ipynb"


def test_the_notebook_learns_its_problem_and_recovers_the_speed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook, found = nbformat.read(NOTEBOOK, as_version=4), {}
    nbformat.validate(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, found)
    assert (found["scores"].vrmse < 0.3 * found["scores"].persistence_vrmse).all()
    assert found["loss_after"] < found["loss_before"]
    assert found["speed"].item() == pytest.approx(0.6, abs=0.05)
    tuned = found["ps"].evaluate(found["test"], model="dye-tuned")
    assert (tuned.vrmse != found["scores"].vrmse).all()
