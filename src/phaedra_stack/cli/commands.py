"""Each command calls the function of its name, and prints the result."""

from pathlib import Path
from typing import Any

from phaedra_stack import api
from phaedra_stack.api.settings_file import with_settings_file
from phaedra_stack.api.tour import DEFAULT_FOLDER, REPORT, beside_the_solver
from phaedra_stack.cli import inspection, printing, scores


def run(command: str, **flags: Any) -> None:
    name = command.replace("-", "_")
    if name in _PRINTING_MORE:
        _PRINTING_MORE[name](**flags)
    else:
        printing.say(f"Wrote {getattr(api, name)(**flags)}")


def _demo(out: Path = Path(DEFAULT_FOLDER), **flags: Any) -> None:
    found = api.demo(out, **flags, announce=printing.say)
    scores.surrogate_scores(found)
    printing.say("\n".join(["", *beside_the_solver(found), f"Open {out / REPORT}"]))


def _inspect(**flags: Any) -> None:
    inspection.source(api.inspect(**flags))


def _encode(**flags: Any) -> None:
    store = api.encode(**flags)
    scores.reconstruction_scores(store.errors)
    tokens, corrections = store.bits_per_value.values()
    printing.say(
        f"{tokens + corrections:.2f} bits a value: {tokens:.2f} of tokens "
        f"({store.manifest.tokenizer}) and {corrections:.2f} of corrections"
    )
    printing.say(f"Wrote {flags['out']}")


def _evaluate(**flags: Any) -> None:
    show = scores.surrogate_scores if "model" in flags else scores.reconstruction_scores
    show(api.evaluate(**flags))


def _train_tokenizer(**flags: Any) -> None:
    flags = _with_config(api.train_tokenizer, **flags)
    printing.training_summary(api.train_tokenizer(**flags), flags["out"])


def _train_ar(**flags: Any) -> None:
    flags = _with_config(api.train_ar, **flags)
    trained = api.train_ar(**flags)
    from phaedra_stack.tasks import TASKS

    if trained.training:
        printing.training_summary(trained.training, flags["out"], TASKS[trained.task].baseline)


def _with_config(function: Any, config: Path | None = None, **flags: Any) -> dict[str, Any]:
    return with_settings_file(config, function, flags) if config else flags


def _push(**flags: Any) -> None:
    printing.say(f"Published {api.push(**flags)}")
    if not flags.get("public"):
        printing.say("The repository is private. Its settings on the Hub can make it public.")


_PRINTING_MORE: dict[str, Any] = {
    handler.__name__.lstrip("_"): handler
    for handler in (_demo, _inspect, _encode, _evaluate, _train_tokenizer, _train_ar, _push)
}
