"""What is shared holds no paths, history or contact details, and keeps credit and licence."""

from dataclasses import replace

import numpy as np
import pytest

from phaedra_data import open_source
from phaedra_stack.stores.privacy import shareable
from phaedra_tokenizer import Provenance
from phaedra_tokenizer.sharing.privacy import public_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("From /home/ada/secret/run.nc, cut", "From run.nc, cut"),
        ("in /scratch/ada", "in ..."),
        ("--out=~/secret/run.nc", "--out=run.nc"),
        (r"C:\Users\Ada King\My Secret Work\run.h5 (cut)", "run.h5 (cut)"),
        (r"\\server\secret\run.nc", "run.nc"),
        ("../secret/run.nc, $HOME/secret", "run.nc, ..."),
        ("secret/2020/run_1.grib2", "run_1.grib2"),
        ("ada@cluster.example.org:/secret/run.nc", "run.nc"),
        ("s3://secret/run.zarr; file:///secret/a.nc", "run.zarr; a.nc"),
        ("Ada King <ada.king@example.org>", "Ada King ..."),
        ("https://ada:secret@example.org/a.nc?token=secret", "https://example.org/a.nc"),
    ],
)
def test_paths_and_addresses_leave_a_text(text, expected):
    assert public_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "CC BY 4.0, https://creativecommons.org/licenses/by/4.0/legalcode.en",
        "doi:10.1002/qj.a3803 and www.example.org/terms/use.html",
        "kg/m2/s, kg/m2.s-1, 1/s, m / s and/or (K)/day on 12/03/2020",
        'PROJCRS["WGS 84 / UTM zone 33N"], NOAA/NCEP, velocity@0, t0_fields/velocity',
    ],
)
def test_links_units_and_names_stay(text):
    assert public_text(text) == text


def test_a_description_loses_what_is_private_and_nothing_else(drifting, tmp_path):
    private = {
        "History": "Monday: secret",
        "history_of_appended_files": "secret",
        "contact": "Secret, room 4",
        "creator_email": "secret(at)example.org",
        "hostName": "secret",
        "work_dir": "secret",
        "inputs": ["a.nc", "/secret/b.nc"],
        "comment": "Ask secret@example.org",
    }
    credit = {"license": "CC BY 4.0", "institution": "NOAA/NCEP", "creator_name": "Ada King"}
    given = drifting(2).assign_coords(run=("sample", ["/secret/a.nc", "/secret/b.nc"]))
    given.coords["Contact"], credit["end_user_licence"] = "Secret, room 4", "No resale"
    for holder in (given, given.u, given.x):
        holder.attrs |= private | credit | {"author": "Ada, secret@example.org", "gap": np.nan}
    local = replace(open_source(given).description, origins=("secret/a.nc", "b.nc"))
    shared = shareable(local)
    shared.save(tmp_path)
    assert not [file for file in tmp_path.iterdir() if b"secret" in file.read_bytes().lower()]
    for attrs in (
        shared.coordinates.attrs,
        shared.variables["u"].attrs,
        shared.coordinates.x.attrs,
    ):
        assert credit.items() <= attrs.items() and attrs["author"] == "Ada, ..." and "gap" in attrs
    assert (shared.origins, shared.units("u"), shared.grid) == (("a.nc", "b.nc"), "m/s", local.grid)
    assert shared.coordinates.run.values.tolist() == ["a.nc", "b.nc"]
    assert private.keys() <= local.coordinates.attrs.keys() & local.coordinates.x.attrs.keys()


def test_a_provenance_names_no_folder():
    origin = Provenance("~/secret/base", notices=["See /secret/terms.txt"])
    assert (origin.base, origin.notices) == ("base", ["See terms.txt"])
    assert Provenance().inherited("org/base").base == "org/base"
