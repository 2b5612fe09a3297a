"""Satellite tiles: GeoTIFF, and TerraMesh's stores, in which each file covers another place."""

from dataclasses import replace

from phaedra_data.ingest.axes.unnamed import is_unnamed, renamed_axes
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.images import IMAGE


def imagery(contents: Contents) -> Contents | None:
    dataset, bands = contents.dataset, contents.dataset.variables.get("bands")
    if bands is not None and bands.ndim == 4 and bands.shape[0] == 1:
        if is_unnamed(bands):
            dataset = renamed_axes(dataset, {"bands": ("time", "band", "y", "x")})
        return replace(contents, dataset=dataset, layout="TerraMesh", tile=True)
    return replace(contents, tile=True) if IMAGE in dataset.variables else None
