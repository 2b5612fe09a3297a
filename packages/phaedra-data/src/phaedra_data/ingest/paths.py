"""From the paths that users give (files, folders, patterns, hf://) to a list of local files."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import natural_order
from phaedra_data.ingest.formats import FORMATS, reading
from phaedra_data.ingest.formats.zarr_stores import is_zarr, unpack_tar

SUFFIXES = {
    *(".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf", ".hdf5", ".he5", ".zip", ".tar"),
    *(".grib", ".grib1", ".grib2", ".grb", ".grb2", ".tif", ".tiff", ".png", ".jpg", ".jpeg"),
    *(".mat", ".npy", ".npz", ".pt", ".pth"),
}
_PICTURES = {".png", ".jpg", ".jpeg"}
_HUB_PATH = re.compile(r"hf://(?:(dataset|model|space)s/)?([^/@]+/[^/@]+)(?:@([^/]+))?/?(.*)")


def list_files(paths: Sequence[str | Path]) -> list[Path]:
    """In numeric order: a shell sorts data_10 before data_2, which would change the splits."""
    files = {file.absolute(): None for path in paths for file in _expand(str(path))}
    if not files:
        raise DataError("No files were given. Name a file or a folder.")
    return sorted(files, key=natural_order)


def stamp_of(files: Sequence[Path]) -> str:
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def short_names(paths: Sequence[str]) -> tuple[str, ...]:
    """Without the folders that all share, which a store that is passed on should not reveal."""
    shared = os.path.commonpath([os.path.dirname(path) for path in set(paths)])
    return tuple(path.removeprefix(shared).lstrip(os.sep) for path in paths)


def local_path(text: str | Path) -> Path:
    """The path itself, or for hf:// its copy in the Hugging Face cache."""
    # pathlib folds the two slashes into one.
    text = re.sub(r"^hf:/+", "hf://", str(text))
    return _download(text) if text.startswith("hf://") else Path(text).expanduser()


def _expand(text: str) -> Iterator[Path]:
    path = local_path(text)
    matches = [path] if path.exists() else list(map(Path, glob.glob(str(path))))
    if not matches:
        raise DataError(f"{text} does not exist. Check the path.")
    for match in matches:
        if match.is_dir() and not is_zarr(match):
            yield from _in_folder(match)
        elif match.suffix.lower() == ".tar":
            with reading(match):
                unpacked = unpack_tar(match)
            yield from _in_folder(unpacked)
        else:
            yield match


def _in_folder(folder: Path) -> Iterator[Path]:
    def walk(parent: Path) -> Iterator[Path]:
        for child in parent.iterdir():
            if child.name.startswith("."):
                continue
            if child.is_dir() and not is_zarr(child):
                yield from walk(child)
            elif child.is_dir() or child.suffix.lower() in SUFFIXES:
                yield child

    found = list(walk(folder))
    if not found:
        raise DataError(f"{folder} holds no data files. Name a folder with {FORMATS} files.")
    # Pictures beside data files are plots of them.
    data = [file for file in found if file.suffix.lower() not in _PICTURES] or found
    for file in sorted(data, key=natural_order):
        yield from _expand(str(file))


def _download(url: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    if not (match := _HUB_PATH.fullmatch(url.rstrip("/"))):
        raise DataError(f"{url} is no Hub path. Write hf://datasets/ORG/NAME/PATH.")
    kind, repository, revision, inside = match.groups()
    try:
        if inside and not glob.has_magic(inside):
            try:
                return Path(hf_hub_download(repository, inside, repo_type=kind, revision=revision))
            except EntryNotFoundError:
                pass  # It may be a folder.
        patterns = [inside, f"{inside}/*"] if inside else None
        copy = snapshot_download(
            repository, repo_type=kind, revision=revision, allow_patterns=patterns
        )
    except Exception as error:
        raise DataError(
            f"{url} could not be fetched ({str(error).strip().splitlines()[0]}). Check the name "
            "and the connection, and for private data run: hf auth login"
        ) from error
    return Path(copy) / inside
