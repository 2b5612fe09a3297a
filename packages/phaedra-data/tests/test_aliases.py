import importlib

import pytest

from phaedra_data.aliases import MOVED_MODULES


@pytest.mark.parametrize(("old", "new"), MOVED_MODULES.items())
def test_a_released_module_path_gives_the_module_that_took_its_place(old, new):
    module = importlib.import_module(f"phaedra_data.{old}")
    assert module is importlib.import_module(f"phaedra_data.{new}")
    assert module.__spec__.name == f"phaedra_data.{new}"


def test_statistics_became_a_folder_with_the_same_function():
    import phaedra_data
    from phaedra_data.statistics import measure_statistics

    assert measure_statistics is phaedra_data.measure_statistics
