"""The module paths of earlier releases, which go on giving the modules that took their place."""

import importlib
import sys
from collections.abc import Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED_MODULES = {
    "attributes": "core.attributes",
    "authors_tokens": "ingest.layouts.authors_tokens",
    "axes": "core.axes",
    "blocks": "ingest.formats.block_cache",
    "clock": "core.calendar_fields",
    "contents": "ingest.contents",
    "crops": "sampling.crops",
    "datasets": "sampling.datasets",
    "description": "core.description",
    "errors": "core.errors",
    "fields": "ingest.axes.roles",
    "files": "ingest.paths",
    "future": "export.future",
    "grid": "core.grid",
    "joining": "ingest.combine.concatenate",
    "known_statistics": "statistics.published",
    "layouts": "ingest.layouts",
    "layouts.fno": "ingest.layouts.fno",
    "layouts.imagery": "ingest.layouts.imagery",
    "layouts.pdebench": "ingest.layouts.pdebench",
    "layouts.pdegym": "ingest.layouts.pdegym",
    "layouts.the_well": "ingest.layouts.the_well",
    "merging": "ingest.combine.side_by_side",
    "mixture": "sampling.mixture",
    "names": "core.names",
    "naming": "ingest.axes.unnamed",
    "opening": "ingest.opening",
    "options": "ingest.options",
    "part": "ingest.describe.one_file",
    "part_reader": "ingest.combine.file_reader",
    "preparing": "ingest.describe.prepare",
    "progress": "core.progress",
    "readers": "ingest.formats",
    "readers.arrays": "ingest.formats.arrays",
    "readers.hdf5": "ingest.formats.hdf5",
    "readers.images": "ingest.formats.images",
    "readers.netcdf": "ingest.formats.netcdf",
    "readers.scratch": "ingest.formats.scratch",
    "readers.tree": "ingest.formats.tree",
    "readers.zarr_stores": "ingest.formats.zarr_stores",
    "selection": "ingest.select.positions",
    "source": "core.source",
    "splits": "sampling.splits",
    "subset": "ingest.select.frames",
    "symmetry": "sampling.symmetries",
    "times": "core.times",
    "writer": "export.writer",
}


class _Aliases(MetaPathFinder, Loader):
    def __init__(self, targets: Mapping[str, str]) -> None:
        self.targets = targets

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.targets else None

    def exec_module(self, module: ModuleType) -> None:
        # Python hands out whatever stands here afterwards, so both paths give one module.
        sys.modules[module.__name__] = importlib.import_module(self.targets[module.__name__])


def install_aliases(package: str, moved: Mapping[str, str]) -> None:
    """Makes `package.old` import `package.new`, for each pair. Nothing is imported before then."""
    targets = {f"{package}.{old}": f"{package}.{new}" for old, new in moved.items()}
    sys.meta_path.insert(0, _Aliases(targets))
