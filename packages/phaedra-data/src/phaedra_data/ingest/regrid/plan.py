"""Describes every file on one grid, and remembers the points that each has its values at."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError, Remark
from phaedra_data.core.grid import RANKS, Grid
from phaedra_data.core.places import is_latitude, is_longitude
from phaedra_data.core.projections import same_projection
from phaedra_data.core.regridding.grid_maps import is_stretched
from phaedra_data.core.regridding.mesh import CELL, NODE
from phaedra_data.core.regridding.points import (
    INTERPOLATION,
    MESH_LOCATION,
    REGRIDDED_FROM,
    GridPoints,
    MeshPoints,
    Points,
    Regridding,
)
from phaedra_data.core.source import Source
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.regrid import targets
from phaedra_data.ingest.regrid.coverage import check_overlap
from phaedra_data.ingest.regrid.loss import LARGE_LOSS, regridding_loss

COARSE = "_coarse"


class Plan:
    """`like` is the description whose grid the option `regrid` names, if it names one."""

    def __init__(self, options: ReadOptions, like: Description | None) -> None:
        self.options, self.like = options, like
        self.extents: list[targets.Extent] = []

    def on_one_grid(self, parts: list[Part]) -> list[Part]:
        """Files on one even grid stay as they are, unless another is asked for."""
        asked, first = self.options.regrid, parts[0].description
        has_mesh = any(part.contents.mesh for part in parts)
        if not has_mesh and not asked and self.like is None:
            stretched = asked is None and any(is_stretched(a) for a in first.grid.axes)
            if not (stretched and all(first.grid.is_like(p.description.grid) for p in parts)):
                return parts
        self._check_kinds(parts)
        listed = self._mesh_points(parts)
        grid, coordinates = self._target(first, [points for points in listed if points])
        known: list[GridPoints] = []
        each = [
            points or self._grid_points(part, grid, known)
            for part, points in zip(parts, listed, strict=True)
        ]
        if not any(each):
            return parts
        for points, part in dict(zip(each, parts, strict=True)).items():
            if points:
                check_overlap(points, grid, part.contents.origin)
        if known and not has_mesh and self.like is None:
            coordinates = coordinates.assign_coords(_maps_on(grid, known[0]))
        parts = self._with_coarse_names(parts, each, grid)
        return [_onto(p, own, grid, coordinates) for p, own in zip(parts, each, strict=True)]

    def _check_kinds(self, parts: Sequence[Part]) -> None:
        kinds = {part.contents.mesh and part.contents.mesh.directions: part for part in parts}
        if self.options.regrid is False:
            raise DataError("A mesh is only read on a grid. Leave out $regrid.", regrid="none")
        if len(kinds) > 1 and self.like is None:
            first, second, *_ = (part.contents.origin for part in kinds.values())
            raise DataError(
                f"{first} and {second} are not both meshes in the same directions. Read them "
                "separately, or on the grid of one file, with $regrid.",
                regrid="FILE",
            )
        for part in kinds.values() if self.like else ():
            rank = (part.contents.mesh or part.description.grid).rank
            if self.like and rank != self.like.grid.rank:
                raise DataError(
                    f"{part.contents.origin} is a {RANKS[rank]}, and the grid to read it on is a "
                    f"{RANKS[self.like.grid.rank]}. Give data of that kind."
                )

    def _mesh_points(self, parts: Sequence[Part]) -> list[MeshPoints | None]:
        found: dict[object, MeshPoints] = {}
        each: list[MeshPoints | None] = []
        for part in parts:
            if mesh := part.contents.mesh:
                location = NODE if part.description.grid.dims == (mesh.dims[NODE],) else CELL
                each.append(found.setdefault((mesh, location), MeshPoints(mesh, location)))
            else:
                each.append(None)
        return each

    def _target(self, first: Description, lists: list[MeshPoints]) -> tuple[Grid, xr.Dataset]:
        if self.like:
            return self.like.grid, targets.spatial_coordinates(self.like)
        if lists:
            self.extents = targets.mesh_extents(list(dict.fromkeys(lists)), self.options)
        else:
            self.extents = targets.grid_extents(first.grid)
        sizes = [extent.axis.size for extent in self.extents]
        if self.options.regrid:
            sizes = targets.asked_sizes(self.extents, self.options.regrid, bool(lists))
        grid = targets.grid_of(self.extents, sizes)
        return grid, targets.axis_coordinates(grid, xr.Dataset() if lists else first.coordinates)

    def _grid_points(self, part: Part, grid: Grid, known: list[GridPoints]) -> GridPoints | None:
        own = part.description
        # Longitudes with a gap in their middle are the even grid's, in another order.
        if grid.is_like(own.grid) and (self.like or not any(map(is_stretched, own.grid.axes))):
            return None
        if found := next((points for points in known if points.grid.is_like(own.grid)), None):
            return found
        other = self.like.grid if self.like else known[0].grid if known else None
        mapped = other and any(g.places and g.places.auxiliary for g in (own.grid, other))
        projection = self.like.projection if self.like else own.projection
        if (mapped and not own.projection) or not same_projection(projection, own.projection):
            raise DataError(
                f"{part.contents.origin} cannot be regridded: its grid and the other one are "
                "curvilinear, or in different map projections. Reproject it first."
            )
        coordinates = targets.spatial_coordinates(own)
        axes = tuple(own.grid.axes[i] for i in grid.counterparts(own.grid))
        known.append(GridPoints(Grid(axes, coordinates), coordinates))
        return known[-1]

    def _with_coarse_names(
        self, parts: list[Part], each: Sequence[Points | None], grid: Grid
    ) -> list[Part]:
        """A variable that comes both on the grid and coarser is two variables, for downscaling."""
        if self.like is None or self.options.join != "auto":
            return parts
        fine = (p.description.variables for p, own in zip(parts, each, strict=True) if not own)
        twice = {name for names in fine for name in names}
        twice |= {
            name.removesuffix(COARSE) for name in self.like.variables if name.endswith(COARSE)
        }
        return [
            _renamed(part, twice & set(part.description.variables))
            if points and np.prod(points.grid.size) < np.prod(grid.size)
            else part
            for part, points in zip(parts, each, strict=True)
        ]

    def settled(self, source: Source) -> Source:
        """Decides where results are written, and refines a chosen grid until it loses little."""
        description = source.description
        if (regridding := description.regridding) is None:
            return source
        runs = range(len(description.lengths))
        each = [[description.own_points(n, i) for n in description.variables] for i in runs]
        kinds = [{getattr(points, "mesh", points) for points in run} for run in each]
        returns = all(points and points.uneven for run in each for points in run)
        returns &= all(len(run) == 1 for run in kinds)
        returns &= len(set().union(*kinds)) == (len(regridding.meshes) or 1)
        variables = dict(description.variables)
        for name, variable in () if returns else description.variables.items():
            if points := description.own_points(name, 0):
                attrs = variable.attrs | {REGRIDDED_FROM: str(points)}
                variables[name] = replace(variable, attrs=attrs)
        regridding = replace(regridding, returns=returns)
        source = replace(
            source, description=replace(description, variables=variables, regridding=regridding)
        )
        if self.like is None and not self.options.regrid:
            source = self._refined(source, regridding)
        return replace(source, notes=(*source.notes, regridding_remark(source.description)))

    def _refined(self, source: Source, regridding: Regridding) -> Source:
        tried = source
        while max(regridding_loss(tried).values(), default=0) > LARGE_LOSS:
            old = tried.description
            if (sizes := targets.finer_sizes(self.extents, old.grid.size)) is None:
                pairs = zip(self.extents, old.grid.size, strict=True)
                if max(extent.coarseness(size) for extent, size in pairs) < 1.5:
                    break
                graded = replace(regridding, too_graded=True)
                return replace(source, description=replace(source.description, regridding=graded))
            axes = zip(targets.grid_of(self.extents, sizes).axes, old.grid.axes, strict=True)
            grid = Grid(tuple(replace(new, periodic=axis.periodic) for new, axis in axes))
            known = targets.axis_coordinates(grid, old.coordinates).coords
            coordinates = old.coordinates.drop_dims(grid.dims, errors="ignore").assign_coords(known)
            tried = replace(tried, description=replace(old, grid=grid, coordinates=coordinates))
        return tried


def regridding_remark(description: Description) -> Remark:
    own, sizes = description.regridding, " x ".join(map(str, description.grid.size))
    kind = "the stretched grid " * bool(own and own.returns and not own.meshes)
    where = "the data's own points" if description.returns_to_own_points else "that grid"
    return Remark(f"Regridded from {kind}{own} to {sizes} points. Results are written on {where}.")


def _maps_on(grid: Grid, points: GridPoints) -> dict[str, xr.Variable]:
    """The latitudes and longitudes of a curvilinear grid, at the new points."""
    found, own = {}, points.grid
    for name, array in points.coordinates.variables.items():
        if set(array.dims) == set(own.dims) and name not in own.dims:
            values, mapping = array.transpose(*own.dims).values.astype(float), points.to_grid(grid)
            if is_longitude(name, array):
                angles = np.radians(values)
                values = np.degrees(np.arctan2(mapping(np.sin(angles)), mapping(np.cos(angles))))
                found[str(name)] = xr.Variable(grid.dims, values, array.attrs)
            elif is_latitude(name, array):
                found[str(name)] = xr.Variable(grid.dims, mapping(values), array.attrs)
    return found


def _renamed(part: Part, names: set[str]) -> Part:
    old, new = part.description, {name: name + COARSE for name in names}
    channels = (
        replace(c, name=c.name.replace(c.variable, name, 1), variable=name)
        for c in old.channels
        for name in [new.get(c.variable, c.variable)]
    )
    variables = {new.get(name, name): variable for name, variable in old.variables.items()}
    contents = replace(part.contents, dataset=part.contents.dataset.rename_vars(new))
    return Part(contents, replace(old, variables=variables, channels=tuple(channels)))


def _onto(part: Part, points: Points | None, grid: Grid, coordinates: xr.Dataset) -> Part:
    old, arrays = part.description, part.contents.dataset.variables
    if isinstance(points, MeshPoints):
        becomes, stated = {old.grid.dims[0]: grid.dims}, [a for a in grid.axes if a.degrees]
        boundaries = dict.fromkeys(grid.dims if stated else (), "file")
    else:
        theirs = [old.grid.axes[i] for i in grid.counterparts(old.grid)]
        pairs = list(zip(theirs, grid.axes, strict=True))
        becomes = {axis.name: (new.name,) for axis, new in pairs}
        boundaries = {new.name: "file" for axis, new in pairs if axis.name in old.boundaries}
        # What a file says of its boundary holds on the new grid, but a region is no circle.
        axes = (replace(n, periodic=n.periodic if n.degrees else a.periodic) for a, n in pairs)
        grid = Grid(tuple(axes))
    variables = {}
    for name, variable in old.variables.items():
        dims = tuple(new for dim in variable.dims for new in becomes.get(dim, (dim,)))
        counts = points and points.uneven and arrays[name].dtype.kind in "biu"
        attrs = variable.attrs | ({INTERPOLATION: "nearest"} if counts else {})
        attrs |= {MESH_LOCATION: points.location} if isinstance(points, MeshPoints) else {}
        variables[name] = replace(variable, dims=dims, attrs=attrs)
    kept = old.coordinates.drop_dims(old.grid.dims, errors="ignore")
    kept = kept.drop_vars([*coordinates.variables, *grid.dims], errors="ignore")
    description = replace(
        old,
        variables=variables,
        grid=grid,
        coordinates=kept.assign_coords(coordinates.variables),
        boundaries=boundaries,  # type: ignore[arg-type]
        regridding=Regridding(dict.fromkeys(variables, (points,) * len(old.lengths))),
    )
    return Part(replace(part.contents, own_grid=old.grid), description)
