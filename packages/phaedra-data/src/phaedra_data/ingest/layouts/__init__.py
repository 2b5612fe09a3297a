"""Public datasets, radars and solvers whose files do not describe themselves as CF would.

Each function knows one, and gives None for any other. Files that follow the CF conventions, such
as WeatherBench 2's, need none. Most name axes, which they leave to a user who passes `dims`.
"""

from dataclasses import replace

from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree
from phaedra_data.ingest.layouts import (
    athena,
    cfradial,
    dedalus,
    fno,
    imagery,
    meshes,
    openpmd,
    pdebench,
    pdegym,
    pluto,
    py_pde,
    radar,
    the_well,
)
from phaedra_data.ingest.options import ReadOptions


def recognise_groups(tree: Tree, options: ReadOptions) -> Contents | None:
    """The layouts whose numbered groups or blocks must not pass for samples."""
    layouts = [radar.odim, radar.knmi, pluto.pluto, pdegym.helmholtz]
    if not options.dims:
        athena.refuse_other_blocks(tree)
        layouts += [athena.athena, dedalus.dedalus, py_pde.py_pde, openpmd.openpmd]
    return next(filter(None, (layout(tree) for layout in layouts)), None)


def recognise(contents: Contents, options: ReadOptions) -> Contents:
    if contents.layout:
        return contents
    if found := meshes.mesh(contents, options):
        return found
    if options.dims:
        # Its licence holds whatever the axes are called.
        return replace(contents, layout=pdegym.NAME) if pdegym.pdegym(contents) else contents
    known = the_well.the_well(contents, options.rank) or pdebench.pdebench(contents, options.rank)
    others = (pdegym.pdegym, fno.fno, cfradial.cfradial, imagery.imagery)
    return known or next(filter(None, (layout(contents) for layout in others)), contents)
