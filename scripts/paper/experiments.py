"""Each experiment prints its Markdown, saves its plot, and returns the claims that it tests."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from measuring import print_header, print_row
from paper import published
from paper.lab import OD1, OD2, Lab, Run
from paper.published import LABELS, METRICS

PHAEDRA, FSQ = Run("paper-4x4"), Run("fsq")
BASELINES = ("vq-vae", "vq-vae-2", "fsq", "ibq", "var-large", "var-small")
AMPLITUDES = (32, 128, 512, 1024)
Measure = Callable[[int], float]


class Claim(NamedTuple):
    """It holds where `lower(seed)` is below `factor` times `higher(seed)`."""

    text: str
    lower: Measure
    higher: Measure
    factor: float = 1.0


def score(lab: Lab, run: Run, test: str = "ID", metric: str = "nmae") -> Measure:
    return lambda seed: lab.scores(run._replace(seed=seed), test)[metric]


def beside(ours: float | None, theirs: float | None) -> str:
    return ("undefined" if ours is None else f"{ours:.2f}") + (f" ({theirs:.2f})" if theirs else "")


def metric_cells(scores: dict[str, float], theirs: tuple[float, ...] | None) -> list[str]:
    return [beside(scores.get(key), theirs and theirs[i]) for i, key in enumerate(METRICS)]


def save(lab: Lab, figure: Figure, name: str, description: str) -> None:
    figure.savefig(lab.out / f"{name}.png", dpi=90)
    print(f"\n![{description}]({name}.png)")


def comparison(lab: Lab) -> list[Claim]:
    """Tables 2, 5 and 19: the tokenizers in and out of distribution"""
    tests = ("ID", "OD1", "OD2")
    print_header(["Model", "Bits a value", "Data", *METRICS.values()])
    for preset, label in LABELS.items():
        theirs = dict(zip(tests, published.SUMMARY.get(preset, ()), strict=False))
        for test in tests:
            scores = lab.scores(Run(preset), test)
            start = (label, scores["bits_per_value"]) if test == "ID" else ("", "")
            print_row(*start, test, *metric_cells(scores, theirs.get(test)))
    print_header(["nMAE", *OD1, *OD2])
    for preset, label in LABELS.items():
        pairs = zip(OD1 | OD2, published.UNSEEN.get(preset, [None] * 6), strict=True)
        print_row(label, *(beside(lab.scores(Run(preset), f)["nmae"], own) for f, own in pairs))
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    ours = [lab.scores(Run(preset))["nmae"] for preset in LABELS]
    known = {LABELS[preset]: rows[0][0] for preset, rows in published.SUMMARY.items()}
    axes.barh(list(LABELS.values()), ours, label="Measured")
    axes.plot(known.values(), known.keys(), "ko", label="Paper")
    axes.set(xlabel="nMAE in distribution (%)", ylim=(len(LABELS) - 0.5, -0.5))
    axes.legend(frameon=False)
    save(lab, figure, "comparison", "Each tokenizer's error, beside the paper's")
    return _comparison_claims(lab)


def _comparison_claims(lab: Lab) -> list[Claim]:
    def against_best(text: str, test: str, metric: str) -> Claim:
        sign = -1 if metric == "min_coherence" else 1
        rival = min(BASELINES, key=lambda name: sign * lab.scores(Run(name), test)[metric])
        pair = score(lab, PHAEDRA, test, metric), score(lab, Run(rival), test, metric)
        return Claim(f"{text} (next: {LABELS[rival]})", *pair[::sign])

    def growth(run: Run) -> Measure:
        return lambda seed: score(lab, run, "OD1")(seed) / score(lab, run)(seed)

    ours, continuous = score(lab, PHAEDRA), Run("continuous")
    return [
        Claim("Phaedra's nMAE is over 40% below FSQ's", ours, score(lab, FSQ), 0.6),
        *(against_best(f"Lowest discrete nMAE on {t}", t, "nmae") for t in ("ID", "OD1", "OD2")),
        against_best("Lowest discrete local variance error", "ID", "local_variance_error"),
        against_best("Highest discrete coherence", "ID", "min_coherence"),
        Claim("A scalar amplitude beats a 5-D one", ours, score(lab, Run("codebook-ablation"))),
        Claim("Parallel streams beat residual ones", ours, score(lab, Run("residual-ablation"))),
        Claim("The continuous autoencoder is a lower bound", score(lab, continuous), ours),
        Claim(
            "From ID to OD1, Phaedra's error grows by a smaller factor",
            growth(PHAEDRA),
            growth(continuous),
        ),
    ]


def scaling(lab: Lab) -> list[Claim]:
    """Table 3 and Fig. 10: error against the token count"""
    runs = {
        lab.resolution: [PHAEDRA._replace(patch=patch) for patch in (16, 8, 4, 2)],
        4 * lab.resolution: [PHAEDRA._replace(data="fine", patch=patch) for patch in (16, 8, 4)],
    }
    print_header(["Field", "Patch", "Token grid", *METRICS.values(), "Cosmos in the paper, nMAE"])
    figure = Figure(figsize=(9, 3), layout="constrained")
    panels = dict(zip(("nmae", "nrmse", "min_coherence"), figure.subplots(1, 3), strict=True))
    for side, own in runs.items():
        for run in own:
            theirs, cosmos = published.FINE.get(run.patch * (run.data == "fine"), (None, [""]))
            sizes = (f"{n}x{n}" for n in (side, run.patch, side // run.patch))
            print_row(*sizes, *metric_cells(lab.scores(run), theirs), cosmos[0])
        for key, axes in panels.items():
            counts = [(side / run.patch) ** 2 for run in own]
            axes.semilogx(counts, [lab.scores(r)[key] for r in own], "o-", label=f"{side}x{side}")
            axes.set(xlabel="Sites in the token grid", ylabel=f"{METRICS[key]} (%)")
    panels["nmae"].legend(frameon=False)
    save(lab, figure, "scaling", "Error and coherence against the token count")
    coarse, fine = ([score(lab, run) for run in own] for own in runs.values())
    return [
        Claim(
            "At an equal token count, finer fields cost under 1.25 times the nMAE",
            fine[0],
            coarse[2],
            1.25,
        ),
        Claim(
            "The nMAE gained by the step past 32x32 tokens is below that of the step before",
            lambda seed: coarse[2](seed) - coarse[3](seed),
            lambda seed: coarse[1](seed) - coarse[2](seed),
        ),
    ]


def amplitudes(lab: Lab) -> list[Claim]:
    """Fig. 11: error against the size of the amplitude codebook, on the density of `ce-crp`"""
    runs = {count: PHAEDRA._replace(data="density", amplitudes=count) for count in AMPLITUDES}
    fsq = FSQ._replace(data="density")
    print_header(["Amplitude levels", "Bits a value", *METRICS.values()])
    for label, run in {"None (FSQ)": fsq, **runs}.items():
        print_row(label, lab.scores(run)["bits_per_value"], *metric_cells(lab.scores(run), None))
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(AMPLITUDES, [lab.scores(r)["nmae"] for r in runs.values()], "o-", label="Phaedra")
    axes.axhline(lab.scores(fsq)["nmae"], color="k", linestyle="--", label="FSQ")
    axes.set(xlabel="Amplitude levels", ylabel="nMAE (%)")
    axes.legend(frameon=False)
    save(lab, figure, "amplitudes", "Error against the number of amplitude levels")
    error = {count: score(lab, run) for count, run in runs.items()}
    return [
        Claim("32 amplitudes already beat FSQ", error[32], score(lab, fsq)),
        Claim("1,024 amplitudes beat 32", error[1024], error[32]),
        Claim("512 amplitudes are within 15% of 1,024", error[512], error[1024], 1.15),
    ]


def real_files(lab: Lab) -> list[Claim]:
    """Tables 3, 4 and 20 to 22: images, satellite and weather files"""
    if not lab.files:
        print("\nNot run. Name files with --images, --satellite or --weather.")
        return []
    fine = (PHAEDRA._replace(data="fine", patch=patch) for patch in (8, 16))
    runs = [Run("continuous"), FSQ, PHAEDRA, *fine]
    print_header(["Files", "Model", *METRICS.values(), "Relative L1", "Relative L2"])
    for kind in lab.files:
        for run in runs:
            scores, theirs = lab.scores(run, kind), published.REAL.get(kind, {})
            print_row(
                kind * (run is runs[0]),
                f"{LABELS[run.preset]} {run.patch}x{run.patch}",
                *metric_cells(scores, None),
                beside(scores["relative_l1"], theirs.get((run.preset, run.patch))),
                beside(scores["relative_l2"], None),
            )
    return [
        Claim(
            f"Phaedra beats FSQ on the {kind} files",
            score(lab, PHAEDRA, kind),
            score(lab, FSQ, kind),
        )
        for kind in lab.files
    ]


def forecasts(lab: Lab) -> list[Claim]:
    """Whether better tokens give better forecasts: the same surrogate of `ns-gauss` on each"""
    runs = [PHAEDRA, Run("codebook-ablation")]
    print_header(["Relative L1, %", "1 step", "4 steps", "14 steps", "The tokenizer's own"])
    for run in runs:
        curves = lab.forecast_errors(run)
        steps = (curves["forecast"][step] for step in (0, 3, 13))
        print_row(LABELS[run.preset], *steps, curves["tokenizer"][-1])

    def error(run: Run) -> Measure:
        return lambda seed: lab.forecast_errors(run._replace(seed=seed))["forecast"][-1]

    text = "Not in the paper: Phaedra's tokens forecast better than the codebook ablation's"
    return [Claim(text, *map(error, runs))]


EXPERIMENTS = {f.__name__: f for f in (comparison, scaling, amplitudes, real_files, forecasts)}
