"""All that only the surrogates and checkpoints of formats 1 and 2 need."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import torch

from phaedra_ar import SequenceLayout
from phaedra_ar.grid.spectra import frequencies
from phaedra_ar.networks.draft.noise import NoiseSpectrum
from phaedra_data import Description
from phaedra_stack.conditioning.parameters import ParameterRange
from phaedra_stack.surrogate.source import TrainedSource


def migrated_source(
    description: Description,
    ranges: Mapping[str, ParameterRange],
    record: Mapping[str, Any],
    context: int,
) -> TrainedSource:
    """Format 2's guard is dropped, but for its zeros. Its fitted noise becomes the spectrum."""
    current = {
        "layout": record["layout"],
        "context": record.get("context") or context,
        "correlations": record["noises"],
        "state": record.get("state", "tokens"),
        **{"chose_context": False, "has_holes": True, "extremes": (), "dry": ()},
        **dict.fromkeys(("envelope", "spectrum", "validation")),
    }
    source, limits = TrainedSource.from_record(description, ranges, current), record.get("limits")
    if not limits:
        return source
    zeros = zip(source.layout.predicted, limits["floor"], strict=True)
    thresholds = zip(limits["dry"], limits["floor"], strict=True)
    return replace(
        source.within({name: (0.0, math.inf) for name, zero in zeros if zero is not None}),
        extremes=list(zip(limits["low"], limits["high"], strict=True)),
        dry=[None if dry is None else dry - zero for dry, zero in thresholds],
        spectrum=_spectrum(record["spread"], description.grid.size, source.layout.periodic),
    )


def _spectrum(
    spread: Mapping[str, Any], size: tuple[int, ...], periodic: tuple[bool, ...]
) -> NoiseSpectrum:
    """Format 2 has each ring's energy, with two rings to an octave of cycles over the domain."""
    whole = [n if wraps else 2 * n for n, wraps in zip(size, periodic, strict=True)]
    cycles = frequencies(size, periodic, torch.device("cpu")).norm(dim=0) * max(whole)
    rings = (2 * cycles.clamp(min=0.7).log2() + 1e-3).floor().flatten()
    _, ring, modes = rings.unique(return_inverse=True, return_counts=True)
    power = (torch.tensor(spread["energy"]) * math.prod(whole) / modes)[:, ring]
    inflation = torch.tensor(spread["inflation"]).log().mean(0).exp()
    return NoiseSpectrum.of_power(power * inflation[:, None] ** 2, size, periodic, spread["memory"])


class _Text(str):
    """Prints without quotes, as the object that it stands for did."""

    __repr__ = str.__str__


def _printed(kind: str, values: Mapping[str, Any]) -> _Text:
    return _Text(f"{kind}({', '.join(f'{name}={value!r}' for name, value in values.items())})")


def surrogate_identity(identity: Mapping[str, Any], layouts: Sequence[SequenceLayout]) -> str:
    """The text by which a surrogate's older checkpoint knows its run."""
    later = ("source", "coarse_to_fine")
    shown = [{n: x for n, x in asdict(layout).items() if n not in later} for layout in layouts]
    parts = [identity["stores"], [_printed("SequenceLayout", one) for one in shown]]
    parts += [identity["origin"], identity["context"], identity["context_noise"]]
    if identity["drafts"]:
        physics = {"symmetries": identity["symmetries"], "conserve": tuple(identity["conserve"])}
        parts += [identity["task"], _printed("Physics", physics), identity["unnamed"]]
    return repr(parts)


def tokenizer_identity(identity: Mapping[str, Any]) -> str:
    """The text by which a tokenizer's older checkpoint knows its run."""
    names = ("batch_size", "rate", "matrix_rate", "mixed_precision")
    recipe = _printed("Recipe", {name: identity["recipe"][name] for name in names})
    parts = [identity["data"], identity["weights"], identity["model"], recipe]
    return repr([*parts, *identity["splits"]])
