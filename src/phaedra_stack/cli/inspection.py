"""What `inspect` prints."""

from collections import Counter
from datetime import timedelta

from phaedra_data import Description, Source, split_source
from phaedra_data.core.forcings import forcing_names
from phaedra_data.core.names import listing
from phaedra_data.core.times import is_calendar
from phaedra_data.ingest.regrid.loss import regridding_loss
from phaedra_stack.cli.printing import say, table
from phaedra_stack.cli.spelling import with_flags


def source(opened: Source) -> None:
    description = opened.description
    wrapping = [axis.name for axis in description.grid.axes if axis.periodic]
    samples = " x ".join(f"{dim} ({size})" for dim, size in description.samples.items())
    frames = {
        name: sum(s.stop - s.start for s in spans)
        for name, spans in split_source(description).items()
    }
    splits = ", ".join(f"{name} {count}" for name, count in frames.items())
    non_negative = [channel.name for channel in description.channels if channel.non_negative]
    bounds = [
        "{} ({:g} to {:g})".format(channel.name, *channel.bounds)
        for channel in description.channels
        if channel.limits != (None, None)
    ]
    parameters = [
        f"{name} ({min(v):g} to {max(v):g})" for name, v in description.parameters.items()
    ]
    rows = [
        ["Files", listing(dict.fromkeys(description.origins), 4), "--join"],
        ["Layout", opened.layout or "general", ""],
        ["Grid", str(description.grid), "--dims, --select, --rank"],
        ["Regridded", _regridding(opened), "--regrid"],
        ["Periodic", (listing(wrapping) or "no") + _boundary_basis(description), "--periodic"],
        [
            "Trajectories",
            f"{len(description.lengths)}" + (f": {samples}" if samples else ""),
            "--dims, --select",
        ],
        ["Time", _time(description), "--dims, --stride"],
        [
            "Frames",
            splits + (" (the dataset's own split)" if description.has_own_split else ""),
            "encode --split",
        ],
        ["Mask", listing([mask.name for mask in description.masks], 3) or "none", "--mask"],
        ["Parameters", listing(parameters) or "none", "--parameters"],
        ["Forcing series", listing(forcing_names(description)) or "none", "train-ar --given"],
        ["Non-negative", listing(non_negative, 6) or "none", "--non-negative"],
        ["Bounds", listing(bounds, 4) or "none", "--bounds"],
        ["Vectors", _vectors(description), "--vectors"],
    ]
    table([["", "Understood as", "Change with"], *rows], numbers=False)
    say(f"\nChannels: {len(description.channels)} (change with --variables, --select, --rename)")
    table([_variable(description, name) for name in description.variables], numbers=False)
    skipped = {n: why for n, why in opened.skipped.items() if n not in forcing_names(description)}
    if skipped:
        say("\nSkipped:")
    for name, why in skipped.items():
        say(f"  {name}: {with_flags(why)}")
    for note in opened.notes:
        say(f"\n{with_flags(note)}")


def _regridding(opened: Source) -> str:
    if (regridding := opened.description.regridding) is None:
        return "no"
    loss = max(regridding_loss(opened).values(), default=0)
    verdict = "; too graded for any grid" * regridding.too_graded
    return f"from {regridding}, losing up to {loss:.2g}% of a deviation{verdict}"


def _boundary_basis(description: Description) -> str:
    bases = description.boundaries
    if unknown := [dim for dim, basis in bases.items() if basis == "unknown"]:
        return f" (the data do not tell for {listing(unknown)})"
    return " (found from the data)" if "data" in bases.values() else ""


def _vectors(description: Description) -> str:
    remarks = {"data": " (found from the data)", "name": " (not settled)"}
    texts = (
        ":".join(name for _, name in sorted(vector.components.items()))
        + remarks.get(vector.basis, "")
        for vector in description.vectors or ()
    )
    return listing(texts, 4) or "none"


def _time(description: Description) -> str:
    if description.time_dim is None:
        return "none (steady)"
    lengths, step, coordinate = (
        Counter(description.lengths),
        description.time_step,
        description.time_coordinate,
    )
    text = (
        f"{description.time_dim}: "
        + " to ".join(map(str, sorted({min(lengths), max(lengths)})))
        + " frames"
    )
    if step is None or coordinate is None:
        return f"{text}, step unknown"
    dated = is_calendar(coordinate.values) or coordinate.dtype.kind == "m"
    return f"{text}, step {timedelta(seconds=step) if dated else f'{step:g}'}"


def _variable(description: Description, name: str) -> list[str]:
    variable, parts = (
        description.variables[name],
        [c for c in description.channels if c.variable == name],
    )
    names = [channel.name for channel in parts]
    kind = "mask" if not parts else "static" if description.is_static(parts[0]) else ""
    channels = "" if names == [name] else listing(names, 5)
    return [
        f"  {name}",
        f"({', '.join(variable.dims)})",
        str(variable.attrs.get("units", "")),
        kind,
        channels,
    ]
