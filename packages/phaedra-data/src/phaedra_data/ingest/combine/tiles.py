"""Images of different places, which are samples on one grid without coordinates."""

from collections.abc import Sequence
from dataclasses import replace

from phaedra_data.core.places import TILE
from phaedra_data.core.projections import GRID_MAPPING, TRANSFORM, same_projection
from phaedra_data.ingest.describe.one_file import Part


def are_tiles(parts: Sequence[Part]) -> bool:
    places = {part.description.grid for part in parts}
    return all(part.contents.tile for part in parts) and (len(places) > 1 or _mixed(parts))


def follow_a_window(parts: Sequence[Part]) -> bool:
    grids = {part.description.grid for part in parts}
    return all(part.contents.moves for part in parts) and len(grids) > 1


def are_swaths(parts: Sequence[Part]) -> bool:
    """Whether maps of latitudes put the files in different places, as a satellite's passes are."""
    grids = [part.description.grid for part in parts]
    if not all(grid.places and grid.places.auxiliary for grid in grids):
        return False
    return not all(map(grids[0].is_like, grids[1:]))


def _mixed(parts: Sequence[Part]) -> bool:
    first = parts[0].description.projection
    return not all(same_projection(first, part.description.projection) for part in parts)


def as_tiles(parts: Sequence[Part]) -> list[Part]:
    """Each keeps its place as coordinates of the sample: tile_x, tile_y and maybe tile_crs."""
    mixed = _mixed(parts)
    return [_as_tile(part, mixed) for part in parts]


def _as_tile(part: Part, mixed: bool) -> Part:
    old, variables = part.description, part.description.variables
    names = {dim: f"{TILE}{dim}" for dim in old.grid.dims if dim in old.coordinates.coords}
    coordinates = old.coordinates.drop_indexes(list(names)).rename_vars(names)
    mapped = set(old.grid.places.names if old.grid.places else ()) - set(names)
    coordinates = coordinates.set_coords(mapped).rename_vars({n: f"{TILE}{n}" for n in mapped})
    if mixed:
        stated = old.projection
        places = {f"{TILE}crs": str(stated.get("epsg_code", stated.get("crs_wkt", dict(stated))))}
        places |= {f"{TILE}transform": stated[TRANSFORM]} if TRANSFORM in stated else {}
        coordinates = coordinates.drop_vars(GRID_MAPPING, errors="ignore").assign_coords(places)
        coordinates.attrs = {k: v for k, v in coordinates.attrs.items() if k != "crs"}
        variables = {
            name: replace(v, attrs={k: a for k, a in v.attrs.items() if k != "grid_mapping"})
            for name, v in variables.items()
        }
    axes = tuple(replace(axis, values=None, degrees=False) for axis in old.grid.axes)
    grid = replace(old.grid, axes=axes)
    return Part(
        part.contents, replace(old, variables=variables, grid=grid, coordinates=coordinates)
    )
