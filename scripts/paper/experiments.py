"""Each experiment prints its Markdown, saves its plot, and returns the claims that it tests."""

from collections.abc import Iterable, Sequence
from itertools import product
from statistics import mean
from typing import Any

from scripts.measuring import print_header, print_row
from scripts.paper import plots, published
from scripts.paper.claims import Claim, Score, share
from scripts.paper.data import OD1, OD2
from scripts.paper.lab import Lab, Run
from scripts.paper.published import LABELS, METRICS

PHAEDRA, FSQ, CONTINUOUS = Run("paper-4x4"), Run("fsq"), Run("continuous")
BASELINES = ("vq-vae", "vq-vae-2", "fsq", "ibq", "var-large", "var-small")
TESTS = ("ID", "OD1", "OD2")
AMPLITUDES = (32, 128, 512, 1024)
# The weights that spread these baselines over their codes.
WHITENED = Run("ibq", whitening=0.3), Run("fsq", whitening=0.03)
TRIED_RATES = (0.0015, 0.003, 0.006)


def cells(
    scores: dict[str, Any], theirs: Sequence[float] | None = None, keys: Iterable[str] = METRICS
) -> list[str]:
    """Our scores, each with the paper's in brackets."""
    ours = ["undefined" if scores.get(key) is None else f"{scores[key]:.2f}" for key in keys]
    return [f"{a} ({b:.2f})" for a, b in zip(ours, theirs, strict=True)] if theirs else ours


def comparison(lab: Lab) -> list[Claim]:
    """Tables 2, 5 and 19: the tokenizers in and out of distribution"""
    # IBQ takes longest by far, so the others train beside it.
    lab.prepare(product(map(Run, sorted(LABELS, key=lambda preset: preset != "ibq")), TESTS))
    print_header(["Model", "Bits a value", "Codes used", "Data", *METRICS.values()])
    for preset, label in LABELS.items():
        theirs = dict(zip(TESTS, published.SUMMARY.get(preset, ()), strict=False))
        used = lab.scores(Run(preset)).get("utilization", {}).values()
        for test in TESTS:
            scores = lab.scores(Run(preset), test)
            start = label, scores["bits_per_value"], f"{max(used):.0f}" if used else ""
            print_row(
                *(start if test == "ID" else [""] * 3), test, *cells(scores, theirs.get(test))
            )
    print_header(["nMAE", *OD1, *OD2])
    for preset, label in LABELS.items():
        errors = {family: lab.scores(Run(preset), family)["nmae"] for family in OD1 | OD2}
        print_row(label, *cells(errors, published.UNSEEN.get(preset), errors))
    plots.comparison(lab.out, {preset: lab.scores(Run(preset)) for preset in LABELS})
    return _comparison_claims(lab)


def _comparison_claims(lab: Lab) -> list[Claim]:
    def against_best(text: str, test: str, metric: str = "nmae", limit: float = 1.0) -> Claim:
        def loss(score: float) -> float:
            return 100 - score if metric == "min_coherence" else score

        rival = min(BASELINES, key=lambda name: loss(lab.scores(Run(name), test)[metric]))
        scores = [Score(run, test, metric) for run in (PHAEDRA, Run(rival))]
        text = f"{text} the best baseline's ({LABELS[rival]})"
        return Claim(text, scores, limit, lambda ours, theirs: loss(ours) / loss(theirs))

    def growth(test: str) -> Claim:
        return Claim(
            f"From ID to {test}, Phaedra's nMAE grows less than the continuous autoencoder's",
            [Score(run, own) for run in (PHAEDRA, CONTINUOUS) for own in (test, "ID")],
            ratio=lambda a, b, c, d: (a / b) / (c / d),
        )

    ours = Score(PHAEDRA)
    return [
        Claim("Phaedra's nMAE is over 40% below FSQ's", [ours, Score(FSQ)], 0.6),
        against_best("Its nMAE is over 40% below", "ID", limit=0.6),
        *(against_best(f"Its nMAE on {test} is below", test) for test in TESTS),
        against_best("Its local variance error is below", "ID", "local_variance_error"),
        against_best("Its loss of coherence is below", "ID", "min_coherence"),
        Claim("A scalar amplitude beats a 5-D one", [ours, Score(Run("codebook-ablation"))]),
        Claim("Parallel streams beat residual ones", [ours, Score(Run("residual-ablation"))]),
        Claim("The continuous autoencoder beats Phaedra", [Score(CONTINUOUS), ours]),
        *(growth(test) for test in ("OD1", "OD2")),
    ]


def codebooks(lab: Lab) -> list[Claim]:
    """Table 16: whether FSQ and IBQ gain when a loss makes them use more codes"""
    runs = [own for run in WHITENED for own in (Run(run.preset), run)]
    lab.prepare(product([*runs, PHAEDRA], ["ID"]))
    print_header(["Model", "Whitening", "Codes used", *METRICS.values()])
    for run in runs:
        scores = lab.scores(run)
        used = f"{max(scores['utilization'].values()):.0f}"
        print_row(LABELS[run.preset], f"{run.whitening or 0:g}", used, *cells(scores))
    text = "Phaedra's nMAE is over 40% below that of FSQ with whitening"
    return [Claim(text, [Score(PHAEDRA), Score(WHITENED[1])], 0.6)]


def scaling(lab: Lab) -> list[Claim]:
    """Table 3 and Fig. 10: error against the token count"""
    coarse = [PHAEDRA._replace(patch=patch) for patch in (16, 8, 4, 2)]
    fine = [PHAEDRA._replace(dataset="fine", patch=patch) for patch in (16, 8, 4)]
    lab.prepare(product(fine + coarse, ["ID"]))
    by_side = {lab.data.size.resolution: coarse, 4 * lab.data.size.resolution: fine}
    print_header(["Field", "Patch", "Token grid", *METRICS.values(), "Cosmos in the paper, nMAE"])
    for side, runs in by_side.items():
        for run in runs:
            known = published.FINE if runs is fine else {}
            theirs, cosmos = known.get(run.patch, (None, [""]))
            sizes = (f"{n}x{n}" for n in (side, run.patch, side // run.patch))
            print_row(*sizes, *cells(lab.scores(run), theirs), cosmos[0])
    curves = {
        side: {(side // run.patch) ** 2: lab.scores(run) for run in runs}
        for side, runs in by_side.items()
    }
    plots.scaling(lab.out, curves)
    return [
        Claim(
            "The token count decides: 16x16 patches of fine fields cost under 1.25 times the nMAE "
            "of 4x4 patches of coarse ones",
            [Score(fine[0]), Score(PHAEDRA)],
            1.25,
        ),
        Claim(
            "Going from 4x4 to 2x2 patches gains less nMAE than going from 8x8 to 4x4",
            [Score(run) for run in coarse[1:]],
            ratio=lambda eight, four, two: share(four - two, eight - four),
        ),
    ]


def amplitudes(lab: Lab) -> list[Claim]:
    """Fig. 11: error against the size of the amplitude codebook, on the density of `ce-crp`"""
    runs = {count: PHAEDRA._replace(dataset="density", amplitudes=count) for count in AMPLITUDES}
    fsq = FSQ._replace(dataset="density")
    lab.prepare(product([fsq, *runs.values()], ["ID"]))
    print_header(["Amplitude levels", "Bits a value", *METRICS.values()])
    for label, run in {"None (FSQ)": fsq, **runs}.items():
        print_row(label, lab.scores(run)["bits_per_value"], *cells(lab.scores(run)))
    errors = {count: lab.scores(run)["nmae"] for count, run in runs.items()}
    plots.amplitudes(lab.out, errors, lab.scores(fsq)["nmae"])
    error = {count: Score(run) for count, run in runs.items()}
    return [
        Claim("32 amplitudes already beat FSQ", [error[32], Score(fsq)]),
        Claim("1,024 amplitudes beat 32", [error[1024], error[32]]),
        Claim("512 amplitudes are within 10% of 1,024", [error[512], error[1024]], 1.1),
    ]


def real_files(lab: Lab) -> list[Claim]:
    """Tables 3, 4 and 20 to 22: images, satellite and weather files"""
    if not lab.files:
        print("\nNot run. Name files with --images, --satellite or --weather.")
        return []
    fine = (PHAEDRA._replace(dataset="fine", patch=patch) for patch in (8, 16))
    runs, relative = [CONTINUOUS, FSQ, PHAEDRA, *fine], ("relative_l1", "relative_l2")
    lab.prepare(product(runs, lab.files))
    print_header(["Files", "Model", *METRICS.values(), "Relative L1", "Relative L2"])
    for kind, run in product(lab.files, runs):
        scores, theirs = lab.scores(run, kind), published.REAL.get(kind, {})
        print_row(
            kind.capitalize() if run is runs[0] else "",
            f"{LABELS[run.preset]} {run.patch}x{run.patch}",
            *cells(scores),
            *cells(scores, theirs.get((run.preset, run.patch)), relative),
        )
    claims = [
        Claim(f"Phaedra beats FSQ on the {kind} files", [Score(PHAEDRA, kind), Score(FSQ, kind)])
        for kind in lab.files
    ]
    gap = Claim(
        "On weather, Phaedra closes over half of the gap in relative L2 from FSQ to continuous",
        [Score(run, "weather", "relative_l2") for run in runs[:3]],
        0.5,
        lambda continuous, fsq, ours: share(ours - continuous, fsq - continuous),
    )
    return claims + [gap] * ("weather" in lab.files)


def forecasts(lab: Lab) -> list[Claim]:
    """Whether better tokens give better forecasts: the same surrogate of `ns-gauss` on each"""
    runs = [PHAEDRA, Run("codebook-ablation")]
    lab.prepare(product(runs, ["forecasts"]))
    curves = {LABELS[run.preset]: lab.scores(run, "forecasts") for run in runs}
    print_header(["Relative L1", "1 step", "4 steps", "14 steps", "The tokenizer's own"])
    for label, own in curves.items():
        print_row(
            label, *(own["forecast"][step - 1] for step in (1, 4, 14)), mean(own["tokenizer"])
        )
    plots.forecasts(lab.out, curves)
    text = (
        "Not in the paper: Phaedra's tokens forecast 14 steps better than the codebook ablation's"
    )
    return [Claim(text, [Score(run, "forecasts", "last_step") for run in runs])]


def rates(lab: Lab) -> list[Claim]:
    """The learning rates: nMAE on the validation split, after a third of the steps"""
    trials = lab.with_steps(max(1, lab.data.size.steps // 3), "rates")
    runs = {preset: [Run(preset, rate=rate) for rate in TRIED_RATES] for preset in LABELS}
    trials.prepare((run, "validation") for own in runs.values() for run in own)
    print_header(["Adam's peak rate", *map(str, TRIED_RATES)])
    for preset, own in runs.items():
        print_row(LABELS[preset], *(trials.scores(run, "validation")["nmae"] for run in own))
    return []


def longer(lab: Lab) -> list[Claim]:
    """Whether the order survives four times the steps: nMAE in distribution"""
    labs = lab, lab.with_steps(4 * lab.data.size.steps, "longer")
    runs = [*map(Run, ("vq-vae-2", "fsq", "codebook-ablation", "residual-ablation")), PHAEDRA]
    for own in labs:
        own.prepare(product(runs, ["ID"]))
    print_header(["Steps", *(LABELS[run.preset] for run in runs)])
    for own in labs:
        print_row(f"{own.data.size.steps:,}", *(own.scores(run)["nmae"] for run in runs))
    return []


USUAL = (comparison, codebooks, scaling, amplitudes, real_files, forecasts)
EXPERIMENTS = {experiment.__name__: experiment for experiment in (*USUAL, rates, longer)}
