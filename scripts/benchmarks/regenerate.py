"""Runs every benchmark, and rewrites the manual's tables and plots from the results.

    python -m scripts.benchmarks.regenerate --out benchmark --shared ../shared

The same command continues a run that was stopped. The results go to docs/results.json, and from
there between the marks `<!-- NAME NUMBER -->` and `<!-- end -->` of the pages. Each benchmark gets
one thread, and nothing else should run meanwhile.
"""

import argparse
import json
import os
import re
from itertools import groupby
from pathlib import Path

from scripts.benchmarks.plots import draw_plots
from scripts.measuring import ROOT, run_python

DATA = ROOT / "docs/results.json"
# Each benchmark's share of the minutes that its rows name. The pages give the minutes.
TIME_SHARES = {"emulators": 0.25, "release": 0.5, "networks": 0.4, "members": 0.6, "weather": 0.6}
TIME_SHARES |= {"tasks": 0.3, "meshes": 0.5, "foundation": 0.5, "tradeoff": 1, "large_grids": 1}
TIME_SHARES |= {"long_steps": 0.75}
TOKENIZERS = ("physics-4x4", "physics-4x4@3", "compact-4x4", "physics-2x2")
# White noise and very small fields, which would outweigh the other samples in a sum.
ODD_SAMPLES = ("matjl", "neuralgcm", "neuralop")
Table = list[list[str]]


def arguments(out: Path, shared: Path) -> dict[str, list[object]]:
    """What follows each benchmark's name on its command line."""
    samples = sorted(shared.glob("samples/*_*"))
    odd = [file for file in samples if file.name.startswith(ODD_SAMPLES)]
    groups = sorted(shared.glob("yardstick/*.nc")), [x for x in samples if x not in odd], odd
    data = [word for files in groups for word in ("--data", *files)]
    found: dict[str, list[object]] = {
        name: ["--out", out, "--series", shared / "series", "--time-share", share]
        for name, share in TIME_SHARES.items()
    }
    return found | {
        "speed": ["--out", out],
        "tokenizer": ["--tokenizer", *TOKENIZERS, *data, "--parts", "files", "simulations"],
        "tokenizer speed": [
            "--tokenizer",
            *TOKENIZERS,
            "--parts",
            "speed",
            "large",
            "--threads",
            1,
        ],
        "error_bounds": ["--data", *shared.glob("samples/erai_*"), *shared.glob("samples/py2d_*")],
        "stores": ["overhead"],
        "stores of volumes": ["volumes"],
        "startup": ["--repeats", 1],
    }


def tables_in(text: str) -> list[Table]:
    blocks = groupby(text.splitlines(), lambda line: line.startswith("|"))
    return [
        [[cell.strip() for cell in row[1:-1].split("|")] for row in rows if "|---" not in row]
        for is_table, rows in blocks
        if is_table
    ]


def markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(row) + " |" for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def filled(page: str, results: dict[str, list[Table]]) -> str:
    def table(mark: re.Match[str]) -> str:
        return f"{mark[1]}\n{markdown(results[mark[2]][int(mark[3]) - 1])}\n<!-- end -->"

    return re.sub(r"(<!-- ([\w ]+) (\d+) -->).*?<!-- end -->", table, page, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="keeps data, models and results")
    parser.add_argument("--shared", type=Path, required=True, help="has series, samples, yardstick")
    parser.add_argument("--only", nargs="*", metavar="NAME", help="the others keep their results")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    commands = arguments(options.out.resolve(), options.shared.resolve())
    for name in commands if options.only is None else options.only:
        if not (printed := options.out / f"{name}.md").exists():
            module = f"scripts.benchmarks.{name.split()[0]}"
            printed.write_text(run_python("-m", module, *commands[name]).output)
        earlier = json.loads(DATA.read_text()) if DATA.exists() else {}
        results = earlier | {name: tables_in(printed.read_text())}
        # One row a line, so that a change reads as the table's does.
        text = re.sub(r'\n {4}(?=")|\n {3}(?=\])', "", json.dumps(results, indent=1))
        DATA.write_text(text + "\n")
    results = json.loads(DATA.read_text())
    for page in ROOT.glob("docs/*.md"):
        page.write_text(filled(page.read_text(), results))
    draw_plots(results, ROOT / "docs/images")


if __name__ == "__main__":
    main()
