"""Zarr folders and zip files, and tar shards of them (TerraMesh)."""

import io
import os
import shutil
import tarfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.ingest.formats.scratch import scratch_folder
from phaedra_data.ingest.formats.tree import (
    NAMELESS,
    SMALLEST_FLAG,
    UNDECODED,
    Tree,
    indexed,
    lazy_variable,
)

MARKERS = ("zarr.json", ".zgroup", ".zarray")


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in MARKERS)


def read_zarr(path: Path) -> Tree:
    import zarr

    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return {"": xr.Dataset({NAMELESS: _unnamed(path, root)})}
    arrays = {n: a for n, a in root.members(max_depth=None) if isinstance(a, zarr.Array)}
    if all(map(_has_axis_names, arrays.values())):
        groups = xr.open_groups(path, engine="zarr", consolidated=False, **UNDECODED)
        tree = {name.strip("/"): indexed(dataset) for name, dataset in groups.items()}
        # xarray gives coordinates another fill, so in its stores a fill of 0 was asked for.
        labels = [
            a.fill_value
            for n, a in arrays.items()
            if any(Path(n).name in g.sizes for g in tree.values())
        ]
        chosen = bool(labels) and all(fill != 0 for fill in labels)
        for name, array in arrays.items():
            group, _, leaf = name.rpartition("/")
            if not (chosen and array.fill_value == 0) and leaf in tree[group].variables:
                _settle_fill(tree[group].variables[leaf], array)
        return tree
    tree = {"": xr.Dataset(attrs=dict(root.attrs))}
    for name, array in arrays.items():
        group, _, leaf = name.rpartition("/")
        tree.setdefault(group, xr.Dataset(attrs=dict(root[group].attrs) if group else {}))
        tree[group][leaf] = _unnamed(path, array)
    return tree


def _has_axis_names(array: Any) -> bool:
    named = "_ARRAY_DIMENSIONS" in array.attrs or getattr(array.metadata, "dimension_names", None)
    return bool(named) or array.ndim == 0


def _unnamed(path: Path, array: Any) -> xr.Variable:
    import zarr

    open_array = partial(zarr.open_array, path, path=array.path, mode="r")
    variable = lazy_variable(array.path, open_array, array, dict(array.attrs), array.chunks)
    _settle_fill(variable, array)
    return variable


def _settle_fill(variable: xr.Variable, array: Any) -> None:
    """Zarr's `fill_value` stands for chunks that were not stored, and is 0 unless it is set.

    So 0 is a hole only if an attribute says so or the values are packed, and a number such as
    -9999 always is.
    """
    fill = array.fill_value
    if "_FillValue" in array.attrs or fill is None or variable.dtype.kind not in "biuf":
        return
    if fill == 0 and not {"scale_factor", "add_offset"} & set(variable.attrs):
        variable.attrs.pop("_FillValue", None)
    elif abs(float(fill)) >= SMALLEST_FLAG:
        variable.attrs.setdefault("_FillValue", fill)


def read_zipped_zarr(path: Path) -> Tree:
    folder = scratch_folder()
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    markers = (found for marker in MARKERS for found in folder.rglob(marker))
    return read_zarr(min(markers, key=lambda found: len(found.parts)).parent)


def unpack_tar(path: Path) -> Path:
    """Only plain files, and only into the folder. Python 3.11.2 has no filter that does this."""
    folder = scratch_folder().resolve()
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            target = (folder / member.name.lstrip("/")).resolve()
            if not target.is_relative_to(folder):
                raise DataError(f"Its member {member.name} lies outside it. Pack it again.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), copy)
            os.utime(target, (member.mtime, member.mtime))
    return folder
