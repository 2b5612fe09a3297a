"""The command line's flags. It imports nothing heavy, so that `--help` answers at once."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

_TOKENIZER = "a bundled name, a folder or a Hub id"
_STATISTICS = (
    "means and deviations to use: a JSON or YAML file, a store, a surrogate, or a PDEgym set"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See: {self.prog} --help\n")


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals and value.strip()):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name.strip(), value.strip()


def _assignments(text: str) -> list[tuple[str, str]]:
    return [_assignment(word) for word in _words(text)]


def _periodic(text: str) -> bool | list[str]:
    return {"none": False, "false": False, "all": True, "true": True}.get(
        text.lower(), _words(text)
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="phaedra", description="Tokenize physical fields, and forecast them with a GPT."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (
        _demo,
        _simulate,
        _inspect,
        _encode,
        _decode,
        _evaluate,
        _train_tokenizer,
        _train_ar,
        _forecast,
    ):
        name = add.__name__.strip("_").replace("_", "-")
        add(
            commands.add_parser(name, help=add.__doc__, description=add.__doc__, allow_abbrev=False)
        )
    return parser


def _words_flag(parser: Any, flag: str, help: str) -> None:
    parser.add_argument(flag, type=_words, action="extend", default=[], metavar="A,B", help=help)


def _reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, folders or hf:// paths")
    group = parser.add_argument_group("reading")
    _words_flag(group, "--variables", "read only these variables or channels")
    _words_flag(group, "--dims", "name the axes in order, such as sample,time,x,y")
    group.add_argument(
        "--select",
        type=_assignment,
        action="append",
        default=[],
        metavar="AXIS=VALUES",
        help="keep these values or FIRST:LAST ranges, such as level=500,850; may be repeated",
    )
    group.add_argument("--stride", type=int, default=1, metavar="N", help="keep every n-th frame")
    group.add_argument(
        "--join",
        type=str.lower,
        choices=("auto", "time", "samples"),
        default="auto",
        help="how files with the same variables relate (default: by their times)",
    )
    group.add_argument(
        "--rename",
        type=_assignments,
        action="extend",
        default=[],
        metavar="OLD=NEW",
        help="rename a variable, a channel or an axis",
    )
    group.add_argument(
        "--periodic",
        type=_periodic,
        nargs="?",
        const=True,
        metavar="AXES",
        help="the axes that wrap around: both without a value, or none",
    )
    group.add_argument("--mask", metavar="VAR", help="holes are where VAR is 1; or write VAR=0")
    _words_flag(group, "--parameters", "scalars of each trajectory, from attributes or variables")
    _words_flag(group, "--non-negative", "variables that must not go below zero")


def _output(parser: argparse.ArgumentParser, metavar: str, **default: Any) -> None:
    parser.add_argument(
        "--out", type=Path, required=not default, metavar=metavar, help="where to write", **default
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def _training(parser: argparse.ArgumentParser, presets: str) -> None:
    _output(parser, "DIR")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--preset", metavar="NAME", help=f"train from scratch: {presets}")
    origin.add_argument("--from", dest="base", metavar="NAME", help="fine-tune this model")
    group = parser.add_argument_group("training")
    length = group.add_mutually_exclusive_group()
    length.add_argument(
        "--minutes", type=float, metavar="M", help="train for this long (default: 5)"
    )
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
    group.add_argument("--seed", type=int, default=0, metavar="S")
    group.add_argument("--resume", action="store_true", help="continue from the newest checkpoint")
    group.add_argument(
        "--compile", action="store_true", help="use torch.compile; pays in long runs"
    )


def _start(parser: argparse.ArgumentParser) -> None:
    text = "the last frame that the model sees (default: the first possible; -1 is the newest)"
    parser.add_argument("--start", type=int, metavar="FRAME", help=text)


def _demo(parser: argparse.ArgumentParser) -> None:
    """Simulate a flow, tokenize it, train a surrogate, and write a report."""
    _output(parser, "DIR", default=Path("demo"))
    parser.add_argument(
        "--minutes", type=float, default=3.0, metavar="M", help="training time (default: 3)"
    )
    parser.add_argument(
        "--trajectories", type=int, default=48, metavar="N", help="flows to train on (default: 48)"
    )
    parser.add_argument(
        "--resolution", type=int, default=128, metavar="N", help="points a side (default: 128)"
    )


def _simulate(parser: argparse.ArgumentParser) -> None:
    """Simulate one of the paper's families of PDE solutions, on all cores."""
    parser.add_argument(
        "family",
        metavar="FAMILY",
        help=(
            "ce-rp, ce-crp, ce-kh, ce-gauss, ns-gauss, ns-sines; ce-rpui, ns-svs, poisson, "
            "darcy, allen-cahn, wave"
        ),
    )
    _output(parser, "FILE.nc")
    parser.add_argument("--trajectories", type=int, default=1, metavar="N")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument(
        "--resolution", type=int, default=128, metavar="N", help="points a side (default: 128)"
    )
    parser.add_argument(
        "--frames", type=int, default=21, metavar="N", help="more make a longer run (default: 21)"
    )
    parser.add_argument(
        "--conserved", action="store_true", help="write density, momentum and energy"
    )


def _inspect(parser: argparse.ArgumentParser) -> None:
    """Show how files are understood, and what is skipped."""
    _reading(parser)


def _encode(parser: argparse.ArgumentParser) -> None:
    """Turn files into a token store."""
    _reading(parser)
    _output(parser, "STORE")
    parser.add_argument("--tokenizer", metavar="NAME", help=f"{_TOKENIZER} (default: compact-4x4)")
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)
    parser.add_argument(
        "--split", help="shares such as 0.8,0.1,0.1 (the default), or train, validation or test"
    )
    parser.add_argument(
        "--augment", action="store_true", help="add flipped and transposed training copies"
    )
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
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--tokenizer", metavar="NAME", help=f"{_TOKENIZER} (default: compact-4x4)")
    subject.add_argument(
        "--reconstruction", metavar="FILE", help="score this file against the input"
    )
    subject.add_argument("--model", metavar="NAME", help="score this surrogate's forecasts")
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)
    parser.add_argument(
        "--steps", type=int, metavar="N", help="with --model: steps to score (default: up to 20)"
    )
    _start(parser)
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the scores of each variable"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="with --model: write a page with pictures"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def _train_tokenizer(parser: argparse.ArgumentParser) -> None:
    """Train or fine-tune a tokenizer on files."""
    _reading(parser)
    _training(
        parser, "compact-4x4 (the default), compact-8x8, compact-16x16, or paper- in the same sizes"
    )
    parser.add_argument(
        "--backbone",
        choices=("paper", "compact"),
        help="the network around a paper preset's streams",
    )
    parser.add_argument("--statistics", metavar="NAME", help=_STATISTICS)


def _train_ar(parser: argparse.ArgumentParser) -> None:
    """Train or fine-tune a surrogate on token stores."""
    parser.add_argument("stores", nargs="+", metavar="STORE")
    _training(parser, "small (the default), medium or large")
    _words_flag(parser, "--given", "variables that are inputs, and not predicted")
    parser.add_argument(
        "--context", type=int, metavar="K", help="frames that a prediction sees (default: 1)"
    )
    parser.add_argument(
        "--tokenizer", metavar="NAME", help="the stores' tokenizer, if it has moved"
    )


def _forecast(parser: argparse.ArgumentParser) -> None:
    """Predict the frames that follow, and write them to NetCDF."""
    _reading(parser)
    _output(parser, "FILE.nc")
    parser.add_argument(
        "--model", required=True, metavar="NAME", help="a surrogate's folder or Hub id"
    )
    parser.add_argument("--steps", type=int, required=True, metavar="N", help="frames to predict")
    _start(parser)
