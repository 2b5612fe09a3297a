"""One function for each command, of the same name and with its flags as keywords.

Each checks its input first, and imports the models only if it needs them.
"""

from phaedra_stack.api.evaluation import evaluate
from phaedra_stack.api.fields import decode, encode, inspect, simulate
from phaedra_stack.api.forecasts import export, forecast, predict
from phaedra_stack.api.sharing import push
from phaedra_stack.api.tour import demo
from phaedra_stack.api.training import train_ar, train_tokenizer

__all__ = [
    "decode",
    "demo",
    "encode",
    "evaluate",
    "export",
    "forecast",
    "inspect",
    "predict",
    "push",
    "simulate",
    "train_ar",
    "train_tokenizer",
]
