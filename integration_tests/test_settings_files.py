import json
import re
from pathlib import Path

import pytest
from help_text import usage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import phaedra_stack
from phaedra_stack import train_tokenizer
from phaedra_stack.api.settings_file import with_settings_file
from phaedra_stack.cli.parser import parse_arguments

SETTINGS = """
files: [a.nc, b.nc]
out: 010
Minutes: 3
learning_rate: 1e-4
select: {level: [500, 850]}
non-negative: rho
resume: Yes
"""


def typed(command):
    return {k: v for k, v in vars(parse_arguments(command.split())).items() if k != "command"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_means_what_its_flags_do(tmp_path, encoding):
    (tmp_path / "s.yaml").write_text(SETTINGS, encoding, newline="\r\n")
    flags = "a.nc b.nc --out 010 --minutes 3 --learning-rate 1e-4 --select level=500,850"
    expected = typed(f"train-tokenizer {flags} --non-negative rho --resume") | {"out": "010"}
    assert with_settings_file(tmp_path / "s.yaml", train_tokenizer, {}) == expected
    given = typed("train-tokenizer c.nc --steps 5 --non-negative=p")
    del expected["minutes"]
    assert with_settings_file(tmp_path / "s.yaml", train_tokenizer, given) == expected | given


@pytest.mark.parametrize("command", ["train-tokenizer", "train-ar"])
def test_every_flag_is_read_alike_from_a_file(tmp_path, command):
    function = getattr(phaedra_stack, command.replace("-", "_"))
    for flag, value in re.findall(
        r"--([\w-]+)(?: (\[?[^\s\]|]+))?", usage(command).split("\n\n")[0]
    ):
        if flag not in ("config", "out"):
            choice = re.match(r"{(\w+)", value)
            word = choice[1] if choice else "a=1" if "=" in value else "2" if value else ""
            (tmp_path / "s.yaml").write_text(f"{flag}: {word or 'yes'}")
            read = with_settings_file(tmp_path / "s.yaml", function, {})
            assert repr(read) == repr(typed(f"{command} --{flag} {word}"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat: 0.1", "'learning_rat'. Did you mean learning-rate?"),
        ("steps: 1\nSteps: 2", "steps is given twice"),
        ("steps:", "without a plain value"),
        ("resume: maybe", "true or false"),
        ("- steps", "where keys belong"),
        ("steps: [1", "not valid YAML"),
        ("sources: [{files: a.nc, steps: 1}]", "unknown key 'steps'"),
        ("sources: [{files: a.nc, weight: much}]", "Give a number"),
        ("sources: [a.nc]\nfiles: b.nc", "Name no other files"),
    ],
)
def test_a_wrong_file_is_refused(refused, text, cause):
    Path("s.yaml").write_text(text)
    assert cause in refused("train-tokenizer --config s.yaml --out t")


def test_training_from_a_file_logs_to_tensorboard(phaedra, trained):
    settings = {
        "stores": str(trained / "tokens"),
        "out": "m",
        "steps": 2,
        "report_to": "TensorBoard",
    }
    Path("s.yaml").write_text(json.dumps(settings))
    phaedra("train-ar --config s.yaml")
    [logged] = EventAccumulator(str(next(Path("m/runs").iterdir()))).Reload().Scalars("train/loss")
    history = json.loads(Path("m/checkpoint-2/trainer_state.json").read_text())["log_history"]
    assert logged.value == pytest.approx(history[0]["loss"])
