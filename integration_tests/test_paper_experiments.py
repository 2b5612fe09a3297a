"""The script that reruns the paper, at its smoke size."""

import json
from pathlib import Path

import pytest

from phaedra_data import DataError
from phaedra_stack.errors import UsageError
from scripts.paper.claims import Claim, Score, print_verdicts, share
from scripts.paper.lab import Run
from scripts.paper.reproduce import opened_lab, parsed_arguments, reproduce


def options(flags):
    return parsed_arguments(f"--out out --size smoke --jobs 1 --seeds 1 {flags}".split())


@pytest.mark.slow
def test_a_run_writes_its_scores_and_goes_on_where_it_stopped(phaedra):
    reproduce(options("--parts amplitudes"))
    results, name = Path("out/results.md").read_text(), "paper-4x4-density-4-32-0"
    scores = json.loads(Path(f"out/scores/{name}-ID.json").read_text())["scores"]
    assert f"| 32 | 1.13 | {scores['nmae']:.2f} |" in results
    assert Path("out/amplitudes.png").read_bytes().startswith(b"\x89PNG")

    for lost in (f"out/scores/{name}-ID.json", f"out/models/{name}/model.safetensors"):
        Path(lost).unlink()
    others = {f: f.stat().st_mtime_ns for f in Path("out/models").glob("*/model.safetensors")}
    reproduce(options("--parts amplitudes"))
    assert Path("out/results.md").read_text() == results
    assert len(others) == 4 and all(f.stat().st_mtime_ns == time for f, time in others.items())
    for change in ("--size laptop", "--steps 3", "--backbone paper"):
        with pytest.raises(UsageError, match="another --size"):
            reproduce(options(change))


def test_a_mix_and_the_users_files_are_scored_as_evaluate_does(phaedra, drifting):
    for seed, name in enumerate(("a.nc", "b.nc", "era.nc")):
        drifting(3, seed=seed).to_netcdf(name)
    Path("mix.yaml").write_text("sources: [{files: a.nc, weight: 3}, {files: b.nc}]")
    lab = opened_lab(options("--mix mix.yaml --weather era.nc --steps 3"))
    nmae = lab.scores(Run("continuous"), "weather")["nmae"]
    flags = "--preset continuous --backbone compact --steps 3 --batch-size 2 --learning-rate 0.006"
    phaedra(f"train-tokenizer --config mix.yaml {flags} --out own")
    phaedra("evaluate era.nc --tokenizer own --json own.json")
    assert nmae == pytest.approx(json.loads(Path("own.json").read_text())["nmae"], rel=1e-6)


def test_another_length_is_trained_and_kept_apart(phaedra):
    lab, run = opened_lab(options("")), Run("fsq", "density")
    longer, short = lab.with_steps(20, "longer").scores(run), lab.scores(run)
    assert longer["nmae"] < short["nmae"]
    assert Path(f"out/longer/models/{run.name}/checkpoint-20").is_dir()
    assert not Path("out/longer/data").exists()


def test_a_missing_file_is_refused_before_any_work(phaedra):
    with pytest.raises(DataError, match="photos"):
        reproduce(options("--images photos"))
    assert not Path("out").exists()


class KnownScores:
    """A lab where a run's score is its preset's entry for its seed."""

    def __init__(self, **by_preset):
        self.by_preset = by_preset

    def prepare(self, wanted):
        self.prepared = {run.seed for run, _ in wanted}

    def scores(self, run, test):
        return {"nmae": self.by_preset[run.preset][run.seed]}


@pytest.mark.parametrize(
    ("ours", "row"),
    [
        ([2], "0.20 | 0.60 | Held"),
        ([9], "0.90 | 0.60 | Did not hold"),
        ([5.5, 5.9, 5], "0.55, 0.59, 0.50 | 0.60 | Held"),
        ([5.5, 6.1, 5], "0.55, 0.61, 0.50 | 0.60 | Unclear: held on 2 of 3 seeds"),
        ([6.5, 6, 7], "0.65, 0.60, 0.70 | 0.60 | Did not hold"),
    ],
)
def test_only_close_calls_are_repeated(capsys, ours, row):
    lab = KnownScores(a=ours, b=[10] * 3)
    print_verdicts(lab, [Claim("A", [Score(Run("a")), Score(Run("b"))], 0.6)], 3)
    assert capsys.readouterr().out.endswith(f"| A | {row} |\n")
    assert lab.prepared == set(range(len(ours)))


def test_no_claim_holds_about_a_share_of_a_loss():
    assert share(1, 4) == 0.25 and share(-1, -4) == share(1, 0) == float("inf")
