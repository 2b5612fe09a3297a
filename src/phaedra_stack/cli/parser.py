"""The command line's flags. It imports nothing heavy, so that `--help` answers at once."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from phaedra_stack.words import as_names, assignments, periodic_axes

_MODEL = "a bundled name, a folder or a Hub id"
_STATISTICS = (
    "means and deviations to use: a JSON or YAML file, a store, a surrogate, or a PDEgym set"
)
_FAMILIES = (
    "the paper's: ce-rp, ce-crp, ce-kh, ce-gauss, ns-gauss, ns-sines, ce-rpui, ns-svs, poisson, "
    "darcy, allen-cahn, wave; with random coefficients: advection, frozen-flow, "
    "anisotropic-diffusion, heated-plate, burgers, random-terms, dispersion, zakharov-kuznetsov, "
    "acoustics, sine-gordon, schroedinger, fisher-kpp, fitzhugh-nagumo, predator-prey, "
    "swift-hohenberg, cahn-hilliard, ginzburg-landau, forced-flow, boussinesq, driven-tracer, "
    "obstacles; others: shallow-water, screened-poisson, kuramoto-sivashinsky, burgers-1d, "
    "random-terms-1d, burgers-3d"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See: {self.prog} --help\n")


class _Assignments(argparse.Action):
    """Gathers NAME=VALUE words, over repeats of the flag, into one mapping."""

    def __call__(self, parser: Any, namespace: Any, words: Any, flag: Any = None) -> None:
        earlier = [f"{name}={value}" for name, value in getattr(namespace, self.dest, {}).items()]
        try:
            setattr(namespace, self.dest, assignments([*earlier, *words]))
        except ValueError as error:
            raise argparse.ArgumentError(self, f"expected NAME=VALUE, got {str(error)!r}") from None


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """The `command`, and the flags that were typed, under the names of its function's keywords."""
    parser = _Parser(
        prog="phaedra",
        description="Tokenize physical fields, and train surrogates that forecast them.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags in COMMANDS.items():
        texts: dict[str, Any] = {"help": add_flags.__doc__, "description": add_flags.__doc__}
        add_flags(
            commands.add_parser(
                name, allow_abbrev=False, argument_default=argparse.SUPPRESS, **texts
            )
        )
    return parser.parse_args(argv)


def _words_flag(parser: Any, flag: str, help: str) -> None:
    parser.add_argument(flag, type=as_names, action="extend", metavar="A,B", help=help)


def _reading(parser: argparse.ArgumentParser, data: str = "data", count: str = "+") -> None:
    parser.add_argument(data, nargs=count, metavar="FILE", help="files, folders or hf:// paths")
    group = parser.add_argument_group("reading")
    _words_flag(group, "--variables", "read only these variables or channels")
    _words_flag(group, "--dims", "name the axes in order, such as sample,time,x,y")
    text = "the axes of space: 1 for lines, 3 for volumes (default: 2, or the model's)"
    group.add_argument("--rank", type=int, choices=(1, 2, 3), help=text)
    group.add_argument(
        "--select",
        type=lambda word: [word],
        action=_Assignments,
        metavar="AXIS=VALUES",
        help="keep these values or FIRST:LAST ranges, such as level=500,850; may be repeated",
    )
    group.add_argument("--stride", type=int, metavar="N", help="keep every n-th frame")
    group.add_argument(
        "--join",
        type=str.lower,
        choices=("auto", "time", "samples"),
        help="how files with the same variables relate (default: by their times)",
    )
    group.add_argument(
        "--rename",
        type=as_names,
        action=_Assignments,
        metavar="OLD=NEW",
        help="rename a variable, a channel or an axis",
    )
    group.add_argument(
        "--periodic",
        type=periodic_axes,
        nargs="?",
        const=True,
        metavar="AXES",
        help="the axes that wrap around: all without a value, or none",
    )
    group.add_argument("--mask", metavar="VAR", help="holes are where VAR is 1; or write VAR=0")
    _words_flag(group, "--parameters", "scalars of each trajectory, from attributes or variables")
    _words_flag(group, "--non-negative", "variables that must not go below zero")
    group.add_argument(
        "--bounds",
        type=as_names,
        action=_Assignments,
        metavar="VAR=LOW:HIGH",
        help="limits that decoding and forecasts keep; either end may be left out",
    )
    text = "each vector's components along x, y and z, or none (default: by metadata and data)"
    group.add_argument("--vectors", type=as_names, action="extend", metavar="U:V,...", help=text)
    text = "the grid to read on: its sizes, or that of a file (default: one that suits a mesh)"
    group.add_argument("--regrid", metavar="N|NxM|FILE", help=text)


def _output(parser: argparse.ArgumentParser, metavar: str, required: bool = True) -> None:
    parser.add_argument(
        "--out", type=Path, required=required, metavar=metavar, help="where to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def _training(parser: argparse.ArgumentParser, presets: str) -> None:
    _output(parser, "DIR", required=False)
    text = "a YAML file with any of these flags as keys; typed flags win"
    parser.add_argument("--config", type=Path, metavar="FILE.yaml", help=text)
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--preset", metavar="NAME", help=f"train from scratch: {presets}")
    origin.add_argument("--from", dest="from_", metavar="NAME", help="fine-tune this model")
    group = parser.add_argument_group("training")
    length = group.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, metavar="M", help="take this long (default: 5)")
    length.add_argument(
        "--steps", type=int, metavar="N", help="train for this many steps, repeatably"
    )
    group.add_argument(
        "--batch-size", type=int, metavar="N", help="samples in a step, over all processes"
    )
    group.add_argument("--learning-rate", type=float, metavar="R", help="the peak rate of Adam")
    group.add_argument(
        "--save-steps",
        type=int,
        metavar="N",
        help="steps between checkpoints (default: two minutes)",
    )
    group.add_argument("--seed", type=int, metavar="S")
    group.add_argument("--resume", action="store_true", help="continue from the newest checkpoint")
    group.add_argument(
        "--compile", action="store_true", help="use torch.compile; pays in long runs"
    )
    group.add_argument(
        "--mixed-precision",
        type=str.lower,
        choices=("auto", "no", "bf16", "fp16"),
        help="default: bf16 where the hardware has it, for large models and in a draft's MLPs",
    )
    group.add_argument(
        "--report-to",
        type=str.lower,
        choices=("tensorboard", "wandb"),
        help="where to log the loss",
    )


def _ensemble(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--members", type=int, metavar="N", help="sample an ensemble of this size")
    parser.add_argument("--seed", type=int, metavar="S", help="of the ensemble (default: 0)")


def _forecasting(parser: argparse.ArgumentParser) -> None:
    text = "the last frame that the model sees (default: the first possible; -1 is the newest)"
    parser.add_argument("--start", type=int, metavar="FRAME", help=text)
    text = "what one step hands to the next (default: fields)"
    parser.add_argument("--state", type=str.lower, choices=("fields", "tokens"), help=text)
    _ensemble(parser)
    text = "of a GPT's members: below 1 sharpens each token's distribution (default: 1)"
    parser.add_argument("--temperature", type=float, metavar="T", help=text)
    text = "of a GPT's members: sample the likeliest ids that add up to this (default: 1)"
    parser.add_argument("--top-p", type=float, metavar="P", help=text)


def _applying(parser: argparse.ArgumentParser) -> None:
    _reading(parser)
    _output(parser, "FILE.nc")
    parser.add_argument("--model", required=True, metavar="NAME", help=_MODEL)


def _demo(parser: argparse.ArgumentParser) -> None:
    """Train a surrogate of a flow in a minute, and compare it with its solver in a report."""
    _output(parser, "DIR", required=False)
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="of each of two trainings (default: 0.5)"
    )
    parser.add_argument(
        "--trajectories", type=int, metavar="N", help="runs to train on (default: 4)"
    )
    parser.add_argument("--resolution", type=int, metavar="N", help="points a side (default: 48)")


def _simulate(parser: argparse.ArgumentParser) -> None:
    """Simulate a family of PDE solutions, on all cores."""
    parser.add_argument("family", metavar="FAMILY", help=_FAMILIES)
    _output(parser, "FILE.nc")
    parser.add_argument("--trajectories", type=int, metavar="N")
    parser.add_argument("--seed", type=int, metavar="S")
    text = "points a side (default: the family's own, which is 128 for the paper's)"
    parser.add_argument("--resolution", type=int, metavar="N", help=text)
    parser.add_argument(
        "--frames", type=int, metavar="N", help="more make a longer run (default: 21)"
    )
    parser.add_argument(
        "--conserved", action="store_true", help="write density, momentum and energy"
    )
    text = "seed of the random coefficients and time step, which all trajectories then share"
    parser.add_argument("--law", type=int, help=text)


def _inspect(parser: argparse.ArgumentParser) -> None:
    """Show how files are understood, and what is skipped."""
    _reading(parser)


def _encode(parser: argparse.ArgumentParser) -> None:
    """Turn files into a token store."""
    _reading(parser)
    _output(parser, "STORE")
    text = f"{_MODEL} (default: the smallest bundled tokens that keep the data)"
    parser.add_argument("--tokenizer", metavar="NAME", help=text)
    parser.add_argument(
        "--max-error",
        type=as_names,
        action=_Assignments,
        metavar="VAR=E",
        help="the largest error at any point of that variable, in its units",
    )
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)
    parser.add_argument(
        "--split", help="shares such as 0.8,0.1,0.1 (the default), or train, validation or test"
    )
    parser.add_argument(
        "--augment", action="store_true", help="add flipped and transposed training copies"
    )
    text = "more searches longer, for ids that decode to better fields (default: 1)"
    parser.add_argument("--effort", type=int, choices=(1, 2, 3), help=text)
    parser.add_argument("--resume", action="store_true", help="continue from STORE.partial")


def _decode(parser: argparse.ArgumentParser) -> None:
    """Turn a token store back into a NetCDF file."""
    parser.add_argument("store", metavar="STORE")
    _output(parser, "FILE.nc")
    parser.add_argument(
        "--tokenizer", metavar="NAME", help="the store's tokenizer, if it has moved"
    )


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Score a tokenizer, another tool's reconstruction, or a surrogate."""
    _reading(parser)
    several: dict[str, Any] = {"action": "append"}
    text = f"{_MODEL} (default: compact-4x4); repeat it to compare several"
    parser.add_argument("--tokenizer", metavar="NAME", help=text, **several)
    text = "score this file against the input; may be repeated, and joined by tokenizers"
    parser.add_argument("--reconstruction", metavar="FILE", help=text, **several)
    parser.add_argument("--model", metavar="NAME", help=f"score this surrogate: {_MODEL}")
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)
    parser.add_argument(
        "--steps", type=int, metavar="N", help="with --model: steps to score (default: up to 20)"
    )
    text = "with --model: start another forecast after each N frames"
    parser.add_argument("--every", type=int, metavar="N", help=text)
    text = "with --model: the files whose mean is the climatology (default: the training data)"
    parser.add_argument("--climatology", nargs="+", metavar="FILE", help=text)
    text = "with --model: all also scores the frames that it was trained on"
    parser.add_argument("--split", type=str.lower, choices=("all",), help=text)
    text = "with --model: another surrogate of the same data, to score beside it"
    parser.add_argument("--against", metavar="NAME", help=text)
    _forecasting(parser)
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the scores of each variable"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a page with pictures"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def _train_tokenizer(parser: argparse.ArgumentParser) -> None:
    """Train or fine-tune a tokenizer on files."""
    _reading(parser, "sources", "*")
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)
    parser.add_argument("--split", help="shares such as 0.8,0.1,0.1 (the default), or train")
    _training(
        parser,
        "compact-4x4 (the default), -8x8 or -16x16; paper- in the same sizes; physics-4x4, "
        "physics-2x2 or, for lines, physics-4; or a baseline: "
        "continuous, fsq, vq-vae, vq-vae-2, ibq, var-small, var-large, codebook-ablation, "
        "residual-ablation",
    )
    parser.add_argument(
        "--backbone",
        choices=("paper", "compact"),
        help="the network around a paper preset's streams",
    )
    text = "the paper's AdEMAMix and averaged weights, or Muon (default: by the backbone)"
    parser.add_argument("--recipe", choices=("paper", "quick"), help=text)


def _train_ar(parser: argparse.ArgumentParser) -> None:
    """Train or fine-tune a surrogate on token stores."""
    parser.add_argument("stores", nargs="*", metavar="STORE")
    _training(
        parser,
        "small (the default), medium or large; or a stock language model, by its type (such as "
        "llama) or its config.json",
    )
    text = "draft reads and writes fields (the default); gpt reads and writes ids"
    parser.add_argument("--network", type=str.lower, choices=("draft", "gpt"), help=text)
    text = "predict the next frame (the default), the other variables from --given, or holes"
    parser.add_argument("--task", type=str.lower, choices=("forecast", "map", "fill"), help=text)
    text = "the physics is the same when flipped and transposed: train on those too"
    parser.add_argument("--symmetries", action="store_true", help=text)
    _words_flag(parser, "--conserve", "variables whose area-weighted means a forecast holds")
    text = "inputs that are not predicted: variables, forcing series, time_of_day, season, trend"
    _words_flag(parser, "--given", f"{text}; none stops the choice of clocks for dated data")
    text = "frames that a prediction sees (default: 1, or chosen on validation for dated data)"
    parser.add_argument("--context", type=int, metavar="K", help=text)
    text = "noise on the context's amplitudes in training, which steadies long rollouts"
    parser.add_argument("--context-noise", type=float, metavar="LEVELS", help=text)
    parser.add_argument(
        "--tokenizer", metavar="NAME", help="the stores' tokenizer, if it has moved"
    )


def _forecast(parser: argparse.ArgumentParser) -> None:
    """Predict the frames that follow, and write them to NetCDF."""
    _applying(parser)
    reach = parser.add_mutually_exclusive_group(required=True)
    reach.add_argument("--steps", type=int, metavar="N", help="frames to predict")
    text = "the times after the start to predict: in the time axis's units, or such as 90min,6h"
    _words_flag(reach, "--leads", text)
    _forecasting(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Apply a map, or fill holes, in every frame, and write the result to NetCDF."""
    _applying(parser)
    _ensemble(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    """Write one step of a surrogate as an ONNX model or a torch.export program."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    _output(parser, "FILE.onnx|FILE.pt2")
    text = "the points of another domain with the same spacing (default: the training data's)"
    parser.add_argument("--grid", metavar="NxM", help=text)
    parser.add_argument("--noise", action="store_true", help="add an input that makes members")


def _push(parser: argparse.ArgumentParser) -> None:
    """Publish a tokenizer, a surrogate or a token store on the Hugging Face Hub."""
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("repository", metavar="REPO", help="such as org/name")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--public", action="store_true", help="let anyone read a new repository")
    who.add_argument("--private", action="store_true", help="refuse a repository that is public")
    text = "a Hub licence id (default: what the base weights and the data allow)"
    parser.add_argument("--license", metavar="ID", help=text)
    parser.add_argument("--revision", metavar="BRANCH", help="the branch (default: main)")
    parser.add_argument("--subfolder", metavar="PATH", help="a folder in the repository")


COMMANDS = {
    add_flags.__name__.strip("_").replace("_", "-"): add_flags
    for add_flags in (
        *(_demo, _simulate, _inspect, _encode, _decode, _evaluate),
        *(_train_tokenizer, _train_ar, _forecast, _predict, _export, _push),
    )
}
