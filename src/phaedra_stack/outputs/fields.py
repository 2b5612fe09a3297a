"""A file of fields, whose suffix says its format: .xdmf, .pvd, or else NetCDF."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import phaedra_data
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.files import new_file
from phaedra_stack.outputs.protection import protect_inputs

if TYPE_CHECKING:
    from phaedra_data.export.writer import Field

Write = Callable[["phaedra_data.Description", Iterable["Field"]], None]


@contextmanager
def new_fields(out: str | Path, overwrite: bool, inputs: Iterable[object]) -> Iterator[Write]:
    """Yields the function that writes them. An index's arrays go beside it, under its own name."""
    from phaedra_data.export import paraview

    out, inputs = Path(out).expanduser(), list(inputs)
    suffix = out.suffix.lower()
    if suffix in (".vtu", ".vtk"):
        raise UsageError(f"A {suffix} file holds one frame. Name a .pvd file for a series of them.")
    with new_file(out, overwrite, inputs) as draft:
        if suffix in (".xdmf", ".xmf"):
            heavy = out.with_name(f"{out.name.replace(':', '_')}.h5")
            with new_file(heavy, overwrite, inputs) as heavy_draft:
                yield partial(paraview.write_xdmf, draft, heavy_draft, heavy.name)
        elif suffix == ".pvd":
            with _new_frames(
                folder := out.with_name(f"{out.name}.frames"), overwrite, inputs
            ) as room:
                yield partial(paraview.write_collection, draft, room, folder.name)
        else:
            yield partial(phaedra_data.write_netcdf, draft)


@contextmanager
def _new_frames(folder: Path, overwrite: bool, inputs: list[object]) -> Iterator[Path]:
    """Yields a hidden folder, whose files replace the frames in `folder` and nothing else there."""
    old = [file for file in folder.glob("*.vtu") if re.fullmatch(r"\d+_\d+", file.stem)]
    protect_inputs(old, inputs)
    if folder.is_file():
        raise UsageError(f"{folder} is a file, where the frames would go. Choose another name.")
    if old and not overwrite:
        raise UsageError(
            f"{folder} exists. Choose another name, or pass $overwrite.", overwrite=True
        )
    with TemporaryDirectory(".partial", f".{folder.name}.", folder.parent) as room:
        yield Path(room)
        folder.mkdir(exist_ok=True)
        written = {file.replace(folder / file.name) for file in list(Path(room).iterdir())}
        for stale in set(old) - written:
            stale.unlink()
