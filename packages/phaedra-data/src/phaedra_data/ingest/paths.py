"""From the paths that users give (files, folders, patterns, hf://) to a list of local files."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from phaedra_data.core.errors import DataError, Remark, RoutineRemark
from phaedra_data.core.names import listing, natural_order
from phaedra_data.ingest.formats import FORMATS, SUFFIXES, is_other_format, reading, vtk, why_unread
from phaedra_data.ingest.formats.vtk_blocks import blocks_of
from phaedra_data.ingest.formats.zarr_stores import is_zarr, unpack_tar
from phaedra_data.ingest.meshes.solver_files import companions, is_foam_case, is_mesh_file

_AMBIGUOUS = {".hdf", ".cdf", ".zip"}
_PICTURES = {".png", ".jpg", ".jpeg"}
_LEFTOVER = re.compile(r".*(?:~|\.(?:bak|old|orig|tmp|part|partial|crdownload|incomplete))")


@dataclass
class Listing:
    """The files to read, and the reason for each other file of a folder.

    Attributes:
        containers: The archives and index files through which some of them were found.
        times: Of the files that an index gives one, each with a name for its run.
    """

    files: list[Path] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    containers: list[Path] = field(default_factory=list)
    times: dict[Path, tuple[float, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Sequence[str | Path]) -> "Listing":
        """In numeric order: a shell sorts data_10 before data_2, which would change the splits."""
        found = cls()
        for path in (match for text in paths for match in _matches(str(text))):
            found._add(path.absolute())
        # The first block of a dump stands for all of them.
        found.files = list({blocks_of(file)[0] for file in found.files})
        pieces = {
            piece
            for file in found.files
            for piece in (*vtk.pieces_of(file), *blocks_of(file)[1:], *companions(file))
        }
        found.containers += pieces
        found.files = sorted(set(found.files) - pieces, key=lambda f: (natural_order(f), f))
        if not found.files:
            raise DataError("No files were given. Name a file or a folder.")
        return found

    def _add(self, path: Path) -> None:
        if path.suffix.lower() == ".foam" and is_foam_case(path.parent):
            self.files.append(path.parent)
        elif path.is_dir() and not _is_one_dataset(path):
            self._add_folder(path)
        elif path.suffix.lower() == ".tar":
            self.containers.append(path)
            with reading(path):
                unpacked = unpack_tar(path)
            self._add_folder(unpacked)
        elif path.suffix.lower() == ".pvd":
            self.containers.append(path)
            with reading(path):
                series = vtk.series_of(path)
            self.times |= series
            self.files += series
        else:
            self.files.append(path)

    def _add_folder(self, folder: Path) -> None:
        reasons = {file: _why_left_out(file) for file in _walk(folder)}
        indexed = {other for file in reasons for other in companions(file)}
        data = [file for file, reason in reasons.items() if not reason and file not in indexed]
        # Beside other data, pictures are plots of it and VTK files are copies for viewing.
        for kind, suffixes in (("a picture", _PICTURES), ("VTK", vtk.SUFFIXES)):
            views = {file for file in data if file.suffix.lower() in suffixes}
            if len(views) < len(data):
                reason = Remark(f"it is {kind}, beside other data; name it to read it")
                reasons |= dict.fromkeys(views, reason)
                data = [file for file in data if file not in views]
        named = {str(file.relative_to(folder)): why for file, why in reasons.items() if why}
        if not data:
            some = listing((f"{name}: {why}" for name, why in named.items()), 3)
            raise DataError(
                f"{folder} holds no data files{f' ({some})' if some else ''}. Name a folder with "
                f"{FORMATS} files."
            )
        self.left_out |= named
        for file in data:
            self._add(file)


def list_files(paths: Sequence[str | Path]) -> list[Path]:
    """Every file that reading these paths would open."""
    found = Listing.of(paths)
    return found.files + found.containers


def _matches(text: str) -> list[Path]:
    path = local_path(text)
    if matches := [path] if path.exists() else list(map(Path, glob.glob(str(path)))):
        return matches
    raise DataError(f"{text} does not exist. Check the path.")


def _is_one_dataset(folder: Path) -> bool:
    return is_zarr(folder) or is_foam_case(folder)


def _walk(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.iterdir(), key=natural_order):
        if child.is_dir() and not (child.name.startswith(".") or _is_one_dataset(child)):
            yield from _walk(child)
        else:
            yield child


def _why_left_out(file: Path) -> str:
    if file.name.startswith("."):
        is_data = is_zarr(file) if file.is_dir() else not why_unread(file)
        return (Remark if is_data else RoutineRemark)("it is hidden; name it to read it")
    if _LEFTOVER.fullmatch(file.name):
        return Remark("its name marks it as a backup or as unfinished; name it to read it")
    suffix = file.suffix.lower()
    if file.is_dir() or (
        suffix in SUFFIXES and not (suffix in _AMBIGUOUS and is_other_format(file))
    ):
        return ""
    return "" if is_mesh_file(file) else why_unread(file)


def stamp_of(files: Sequence[Path]) -> str:
    states = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def short_names(paths: Sequence[str]) -> tuple[str, ...]:
    """Without the folders that all share, which a store that is passed on should not reveal."""
    shared = os.path.commonpath([os.path.dirname(path) for path in set(paths)])
    return tuple(path.removeprefix(shared).lstrip(os.sep) for path in paths)


def local_path(text: str | Path) -> Path:
    """The path itself, or for hf:// its copy in the Hugging Face cache."""
    # pathlib folds the two slashes into one.
    text = re.sub(r"^hf:/+", "hf://", str(text))
    return _download(text) if text.startswith("hf://") else Path(text).expanduser()


def _download(url: str) -> Path:
    from huggingface_hub import hf_hub_download, parse_hf_uri, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        uri = parse_hf_uri(url.rstrip("/"))
    except ValueError:
        uri = None
    if uri is None or uri.is_bucket:
        raise DataError(f"{url} is no path in a Hub repository. Write hf://datasets/ORG/NAME/PATH.")
    inside = uri.path_in_repo
    try:
        if inside and not glob.has_magic(inside):
            try:
                file = hf_hub_download(uri.id, inside, repo_type=uri.type, revision=uri.revision)
                return Path(file)
            except EntryNotFoundError:
                pass  # It may be a folder.
        patterns = [inside, f"{inside}/*"] if inside else None
        copy = snapshot_download(
            uri.id, repo_type=uri.type, revision=uri.revision, allow_patterns=patterns
        )
    except Exception as error:
        raise DataError(
            f"{url} could not be fetched ({str(error).strip().splitlines()[0]}). Check the name "
            "and the connection, and for private data run: hf auth login"
        ) from error
    return Path(copy) / inside
