"""Writes one step as an ONNX model or a `torch.export` program, and checks the file."""

import copy
import json
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phaedra_ar.grid.caching import caching
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.forecasting.stepper import Stepper

Inputs = Mapping[str, Tensor]
Runner = Callable[[Inputs], Tensor]
METADATA_FILE = "metadata.json"
# In deviations: how far the file's step may be from the model's. Float32's rounding comes on top.
_TOLERANCE = 1e-3


class _NamedInputs(nn.Module):
    """Takes the stepper's keywords in order, as an exported program does."""

    def __init__(self, stepper: Stepper, names: Sequence[str]) -> None:
        super().__init__()
        self.stepper, self.names = stepper, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.stepper(**dict(zip(self.names, inputs, strict=True)))


def export_step(
    trained: Forecaster, file: Path, suffix: str, size: Sequence[int], noise: bool
) -> None:
    """Writes the format of `suffix` to `file`, for a grid of `size`."""
    if suffix == ".onnx" and not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise UsageError('ONNX needs more packages. In the checkout, run: pip install ".[onnx]"')
    # The file is for any machine, so it is traced on the CPU.
    stepper = copy.deepcopy(trained.stepper()).cpu().requires_grad_(False)
    stepper.has_holes = stepper.source.has_holes or not stepper.task.in_time
    example = _example(stepper, size, noise, batch=2)
    module, metadata = (
        _NamedInputs(stepper.eval(), list(example)),
        _metadata(trained, stepper, size),
    )
    with torch.no_grad(), warnings.catch_warnings():
        # The exporters warn of their own internals.
        warnings.simplefilter("ignore")
        with caching({}):
            # This call caches the step's constant tensors, which tracing must find as real ones.
            stepper(**example)
            run = WRITERS[suffix](module, example, metadata, file)
        for batch in (1, 3):
            _check(stepper, run, _example(stepper, size, noise, batch))


def _example(stepper: Stepper, size: Sequence[int], noise: bool, batch: int) -> dict[str, Tensor]:
    """Random inputs of the usual sizes. Only those that the model needs are there."""
    source, generator = stepper.source, torch.Generator().manual_seed(batch)
    count, order = len(stepper.given_names), np.argsort(stepper.order)

    def random(*shape: int) -> Tensor:
        return torch.randn(batch, *shape, generator=generator)

    fields = stepper.mean + 0.3 * stepper.std * random(source.context + 1, len(order), *size)
    fields = fields.clamp(*stepper.bounds).float()
    if stepper.has_holes:
        fields[..., : size[-1] // 4] = torch.nan
    inputs = {"frames": fields[:, :-1, order].contiguous()}
    if names := stepper.conditions.value_names:
        low, high = torch.tensor([source.ranges[name] for name in names]).T
        inputs["parameters"] = torch.lerp(low, high, random(len(names)).sigmoid()).float()
    changing = any(not source.description.is_static(c) for c in source.channels[:count])
    if changing and stepper.task.in_time:
        inputs["givens"] = fields[:, -1, :count].contiguous()
    if source.has_clock:
        inputs["time"] = 1e9 + 1e7 * random().double()
    if source.takes_any_step:
        inputs["lead"] = source.time_step * (1 + 0.1 * random())
    return inputs | ({"noise": random(len(stepper.predicted_names), *size)} if noise else {})


def _metadata(trained: Forecaster, stepper: Stepper, size: Sequence[int]) -> dict[str, Any]:
    source, description = stepper.source, stepper.source.description
    return {
        "task": trained.task,
        "channels": stepper.channel_names,
        "units": [description.units(name) for name in stepper.channel_names],
        "givens": stepper.given_names,
        "predicted": stepper.predicted_names,
        "parameters": stepper.parameter_names,
        "context": source.context,
        "time_step": description.time_step,
        "axes": description.grid.dims,
        "grid": list(size),
        "periodic": description.grid.periodic,
        "takes_holes": stepper.has_holes,
        "noise_memory": source.spectrum and float(source.spectrum.memory),
        "warning": trained.weakness(source),
    }


def _any_batch(example: Inputs) -> tuple[Any]:
    return (tuple({0: torch.export.Dim.DYNAMIC} for _ in example),)


def _write_onnx(module: nn.Module, example: Inputs, metadata: dict[str, Any], file: Path) -> Runner:
    import onnxruntime

    # It reports on torchvision's operators and on its own passes.
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    program: Any = torch.onnx.export(
        module,
        tuple(example.values()),
        input_names=list(example),
        output_names=["next"],
        dynamic_shapes=_any_batch(example),
        verbose=False,
    )
    graph = program.model.graph
    # They hold stack traces, with this machine's paths.
    for part in (graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()):
        part.metadata_props.clear()
    for value in (*graph.inputs, *graph.outputs):
        value.shape = type(value.shape)(["B", *value.shape[1:]])
    program.model.metadata_props.update({key: json.dumps(x) for key, x in metadata.items()})
    file.write_bytes(program.model_proto.SerializeToString())
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda inputs: torch.from_numpy(
        session.run(None, {name: x.numpy() for name, x in inputs.items()})[0]
    )


def _write_pt2(module: nn.Module, example: Inputs, metadata: dict[str, Any], file: Path) -> Runner:
    traced = torch.export.export(
        module, tuple(example.values()), dynamic_shapes=_any_batch(example)
    )
    # Lowering leaves only tensor operations, so that loading needs none of this project.
    program = traced.run_decompositions({})
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    with file.open("wb") as stream:
        torch.export.save(program, stream, extra_files={METADATA_FILE: json.dumps(metadata)})
    with file.open("rb") as stream:
        loaded = torch.export.load(stream).module()
    return lambda inputs: loaded(*inputs.values())


WRITERS = {".onnx": _write_onnx, ".pt2": _write_pt2}


def _check(stepper: Stepper, run: Runner, inputs: Inputs) -> None:
    """The model's own step is right but for rounding, which can tip a few dry points."""
    expected, found = stepper(**inputs), run(inputs)
    std = stepper.std[np.argsort(stepper.order)].float()
    close = torch.isclose(found / std, expected / std, rtol=1e-5, atol=_TOLERANCE, equal_nan=True)
    if close.float().mean() < 0.999:
        worst = float(((found - expected) / std).abs().nan_to_num().max())
        raise UsageError(
            f"The exported step differs from the model's by up to {worst:.2g} deviations, so it "
            f"was not kept. Try the other format: {' or '.join(WRITERS)}."
        )
