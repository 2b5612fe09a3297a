"""Zarr folders and zip files, and tar shards of them (TerraMesh)."""

import tarfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from phaedra_data.ingest.formats.scratch import scratch_folder
from phaedra_data.ingest.formats.tree import NAMELESS, UNDECODED, Tree, lazy_variable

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
        return {name.strip("/"): dataset for name, dataset in groups.items()}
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
    return lazy_variable(array.path, open_array, array, dict(array.attrs), array.chunks)


def read_zipped_zarr(path: Path) -> Tree:
    folder = scratch_folder()
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    markers = (found for marker in MARKERS for found in folder.rglob(marker))
    return read_zarr(min(markers, key=lambda found: len(found.parts)).parent)


def unpack_tar(path: Path) -> Path:
    folder = scratch_folder()
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder
