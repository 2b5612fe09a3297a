"""Steps of one frame beside steps of four, at equal training time.

python -m scripts.benchmarks.long_steps --out benchmark
"""

from functools import partial

import phaedra_stack as ps
from scripts.benchmarks.bench import Bench, Result
from scripts.measuring import print_header, print_row

# With the seed of their coefficients, if those are random.
FLOWS = {"ns-sines": None, "ce-kh": None, "shallow-water": None, "forced-flow": 0}
MINUTES, SIZE, FRAMES, STRIDES = 1, 64, 20, (1, 4)


def measured(bench: Bench, family: str, stride: int) -> Result:
    train = bench.runs(family, "train", 20, SIZE, FLOWS[family])
    test = bench.runs(family, "test", 4, SIZE, FLOWS[family])
    name = f"{family}-stride-{stride}"
    model, result = bench.trained(name, bench.store(name, train, stride=stride), MINUTES)
    scores = ps.evaluate(test, model=model, steps=FRAMES // stride, stride=stride).mean("variable")
    change, error = scores.persistence_relative_l1[0], scores.relative_l1[-1]
    return result | {"change": float(change), "error": float(error)}


def main() -> None:
    bench = Bench.from_arguments(__doc__, FLOWS)
    titles = [f"Error at frame {FRAMES} with `--stride {stride}`, %" for stride in STRIDES]
    print_header(["Flow", "Change in a frame, %", *titles])
    for family in bench.rows:
        each = [
            bench.cached(f"stride-{family}-{stride}", partial(measured, bench, family, stride))
            for stride in STRIDES
        ]
        print_row(f"`{family}`", each[0]["change"], *(one["error"] for one in each))


if __name__ == "__main__":
    main()
