"""GRIB files as ecCodes writes them. Each field is a slope plus a number that identifies it."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pytest

from phaedra_data import open_source

eccodes = pytest.importorskip("eccodes")

SLOPE = np.arange(20.0).reshape(4, 5) / 32
RAIN = {"productDefinitionTemplateNumber": 8, "paramId": 228228}
HOUR = 3600


def message(mark, start=0, sample="regular_ll_sfc_grib2", stored=SLOPE, **keys):
    began = datetime(2021, 3, 1) + timedelta(hours=start)
    grid = {"Ni": 5, "Nj": 4, "iDirectionIncrementInDegrees": 1, "jDirectionIncrementInDegrees": 1}
    grid |= {"latitudeOfFirstGridPointInDegrees": 3, "latitudeOfLastGridPointInDegrees": 0}
    grid |= {"longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 4}
    grid |= {"dataDate": int(f"{began:%Y%m%d}"), "dataTime": 100 * began.hour}
    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in (grid | keys | {"bitsPerValue": 24}).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, mark + stored.ravel())
    return eccodes.codes_get_message(handle)


def member(number):
    return {"productDefinitionTemplateNumber": 1, "number": number}


@pytest.fixture(params=["one file", "a file for each message"])
def read_any(request, tmp_path, read):
    def write(messages):
        for i, one in enumerate(messages):
            (tmp_path / f"{i}.grib").write_bytes(one)
        return open_source(tmp_path)

    return read if request.param == "one file" else write


@pytest.fixture
def read(tmp_path):
    def write(messages):
        (tmp_path / "a.grib").write_bytes(b"".join(messages))
        return pickle.loads(pickle.dumps(open_source(tmp_path / "a.grib")))

    return write


def marks(source, name):
    """For each trajectory, the number of each frame's field. A field of holes gives None."""
    lengths = enumerate(source.description.lengths)
    rows = [[source.field(i, t, name)[0, 0] for t in range(n)] for i, n in lengths]
    return [[None if np.isnan(mark) else round(mark) for mark in row] for row in rows]


def snake(lines):
    return np.array([line[:: -1 if i % 2 else 1] for i, line in enumerate(lines)])


WESTWARDS = {"longitudeOfFirstGridPointInDegrees": 4, "longitudeOfLastGridPointInDegrees": 0}
NORTHWARDS = {"latitudeOfFirstGridPointInDegrees": 0, "latitudeOfLastGridPointInDegrees": 3}


@pytest.mark.parametrize(
    ("stored", "keys"),
    [
        (SLOPE.T, {"jPointsAreConsecutive": 1}),
        (SLOPE.T, {"jPointsAreConsecutive": 1, "sample": "regular_ll_sfc_grib1"}),
        (SLOPE[::-1].T, {"jPointsAreConsecutive": 1, "jScansPositively": 1, **NORTHWARDS}),
        (snake(SLOPE.T), {"jPointsAreConsecutive": 1, "alternativeRowScanning": 1}),
        (snake(SLOPE), {"alternativeRowScanning": 1}),
        (SLOPE[:, ::-1], {"iScansNegatively": 1, **WESTWARDS}),
    ],
)
def test_every_order_of_scanning_gives_one_field(read, whole, stored, keys):
    [found] = whole(read([message(0, stored=stored, **keys)])).data_vars.values()
    found = found.sel(latitude=[3, 2, 1, 0], longitude=range(5))
    np.testing.assert_allclose(found, SLOPE, atol=1e-5)


def test_a_rotated_grid_stored_by_columns_has_the_same_places(read, whole):
    rotated = {"sample": "rotated_ll_sfc_grib2", "latitudeOfSouthernPoleInDegrees": -40}
    rows = whole(read([message(0, **rotated)]))
    columns = whole(read([message(0, stored=SLOPE.T, jPointsAreConsecutive=1, **rotated)]))
    assert rows.equals(columns)


@pytest.mark.parametrize(
    ("periods", "wanted"),
    [
        (["0-5", "4-5"], {"tp": [405], "tp_since_start": [5]}),
        (
            ["0-3", "0-3", "0-6", "0-6", "6-9", "0-9"],
            {"tp": [3, 6, 609], "tp_since_start": [3, 6, 9]},
        ),
        (["5-6", "0-6", "11-12", "6-12"], {"tp_1h": [506, 1112], "tp_6h": [6, 612]}),
    ],
)
def test_sums_over_different_periods_are_variables(read, periods, wanted):
    ends = [list(map(int, period.split("-"))) for period in periods]
    source = read(message(100 * a + b, **RAIN, stepRange=f"{a}-{b}") for a, b in ends)
    assert {name: marks(source, name)[0] for name in source.description.channel_names} == wanted


def test_no_field_is_lost_to_another_with_the_same_keys(read):
    shares = ({"productDefinitionTemplateNumber": 6, "percentileValue": n} for n in (10, 90))
    source = read([message(i, **keys) for i, keys in enumerate(shares)])
    assert [marks(source, f"t_percentileValue_{n}") for n in (10, 90)] == [[[0]], [[1]]]
    source = read([message(1), message(2), message(1)])
    assert source.frame(0, 0)[:, 0, 0].round().tolist() == [1, 2]


@pytest.mark.parametrize("hours", [range(14), range(0, 48, 6), range(12, 80, 24)])
@pytest.mark.parametrize("with_analyses", [True, False])
def test_a_reanalysis_is_one_series(read_any, hours, with_analyses):
    messages = [message(100 + hour, hour, paramId=167) for hour in hours if with_analyses]
    for hour in hours:
        lead = (hour - 7) % 12 + 1
        messages.append(message(hour, hour - lead, **RAIN, stepRange=f"{lead - 1}-{lead}"))
    source = read_any(messages)
    assert marks(source, "tp") == [list(hours)]
    assert not with_analyses or marks(source, "t2m") == [[100 + hour for hour in hours]]
    first = (datetime(2021, 3, 1) - datetime(1970, 1, 1)).total_seconds()
    assert source.description.times(0).tolist() == [first + HOUR * hour for hour in hours]


@pytest.mark.parametrize(
    "runs",
    [
        {(0, 0): [0, 6], (1, 24): [0, 6], (2, 48): [0, 6]},
        {(0, 0): [12, 18], (1, 6): [6, 12], (2, 12): [0, 6]},
        {(1, 0): [0, 6, 12], (2, 0): [0, 6, 12]},
        {(1, 0): [0, 6], (1, 12): [0, 6], (2, 0): [0, 6], (2, 12): [0, 6]},
        {(1, 0): [6, 12], (1, 12): [6, 12]},
        {(1, 0): [0, 6, 12, 18], (1, 6): [0, 6]},
    ],
)
def test_each_member_and_start_is_a_trajectory(read_any, whole, runs):
    wanted = [[100 * i + lead for lead in leads] for i, leads in enumerate(runs.values())]
    source = read_any(
        message(100 * i + lead, start, **member(number), step=lead)
        for i, ((number, start), leads) in enumerate(runs.items())
        for lead in leads
    )
    assert marks(source, "t") == wanted and source.description.time_step == 6 * HOUR
    assert set(whole(source).number.values.flat) == {number for number, _ in runs}


@pytest.mark.parametrize("leads", [{0: [0, 6, 12]}, {0: [0, 6, 12], 6: [0, 6]}])
def test_rain_has_a_hole_at_the_start_and_the_terrain_is_static(read, leads):
    messages = [message(7, start, shortName="lsm") for start in leads]
    for start, lead in ((s, t) for s, own in leads.items() for t in own):
        messages.append(message(lead, start, paramId=167, step=lead))
        messages += [message(lead, start, **RAIN, stepRange=f"0-{lead}")] if lead else []
    source = read(messages)
    assert marks(source, "t2m") == list(leads.values())
    assert marks(source, "tp") == [[None, *own[1:]] for own in leads.values()]
    assert marks(source, "lsm") == [[7] * len(own) for own in leads.values()]


def test_the_control_run_is_a_member(read):
    kinds = [member(0) | {"typeOfProcessedData": 3}, member(1) | {"typeOfProcessedData": 4}]
    assert marks(read(message(i, **keys) for i, keys in enumerate(kinds)), "t") == [[0], [1]]
