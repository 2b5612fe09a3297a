"""The whole stack on a simulated flow: simulate, tokenize, fine-tune, forecast, report."""

from pathlib import Path

from phaedra_data import TokenStore, open_source
from phaedra_data.simulate import simulate
from phaedra_stack import outputs
from phaedra_stack.evaluation.forecast_report import forecast_report
from phaedra_stack.evaluation.forecasts import ForecastScores, evaluate_forecasts
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.stores.encoding import encode_source
from phaedra_stack.training.settings import Settings
from phaedra_stack.training.surrogate import train_surrogate

FAMILY, PRETRAINED = "ns-gauss", "compact-flows"
# The pretrained model saw the runs of seed 1.
FIRST_SEED = 10
REPORT = "report.html"
_TRAINING, _HELD_OUT = f"{FAMILY}-training.nc", f"{FAMILY}-held-out.nc"


def run_demo(
    out: Path, minutes: float, trajectories: int, resolution: int, overwrite: bool
) -> ForecastScores:
    # Half the usual rate, since the model knows this family already.
    settings = Settings(minutes=minutes, learning_rate=0.0015)
    outputs.check_folder(out, outputs.DEMO, overwrite)
    (out / REPORT).unlink(missing_ok=True)
    print(f"1/4 Simulating {trajectories} incompressible flows to train on, and others to test on")
    runs = {_TRAINING: trajectories, _HELD_OUT: max(1, trajectories // 4)}
    for seed, (name, count) in enumerate(runs.items(), FIRST_SEED):
        with outputs.new_file(out / name) as draft:
            simulate(FAMILY, draft, count, seed, resolution)
    print("2/4 Tokenizing them")
    encode_source(open_source(out / _TRAINING), out / "tokens", split="train", overwrite=True)
    print(f"3/4 Fine-tuning {PRETRAINED} for {60 * minutes:g} seconds")
    train_surrogate(
        TokenStore(out / "tokens"), out / "surrogate", settings, start=PRETRAINED, overwrite=True
    )
    print("4/4 Forecasting the flows that it has not seen")
    scores = evaluate_forecasts(
        Forecaster.from_pretrained(out / "surrogate"), open_source(out / _HELD_OUT)
    )
    with outputs.new_file(out / REPORT) as draft:
        draft.write_text(forecast_report(scores, f"Forecasts of unseen {FAMILY} flows"), "utf-8")
    return scores
