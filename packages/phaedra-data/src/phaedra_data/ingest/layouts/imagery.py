"""Satellite tiles: GeoTIFF, and TerraMesh's stores, in which each file covers another place."""

from phaedra_data.ingest.axes.unnamed import is_unnamed, renamed_axes
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.images import IMAGE


def imagery(contents: Contents) -> str | None:
    arrays = contents.dataset.variables
    if "bands" in arrays and arrays["bands"].ndim == 4 and arrays["bands"].shape[0] == 1:
        if is_unnamed(arrays["bands"]):
            contents.dataset = renamed_axes(contents.dataset, {"bands": ("time", "band", "y", "x")})
        contents.tile = True
        return "TerraMesh"
    contents.tile = IMAGE in arrays
    return None
