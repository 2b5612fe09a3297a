import copy
import math

import pytest
import torch
from torch import nn

from phaedra_ar import PhaedraARConfig
from phaedra_ar.blocks.fourier import FourierFilter
from phaedra_stack.training.engine.muon import MOMENTUM, WEIGHT_DECAY, MuonAdam


def test_the_steps_are_those_of_torchs_muon_and_adam():
    torch.manual_seed(0)
    blocks = nn.Sequential(*(nn.Linear(*shape) for shape in ((8, 24), (24, 8), (8, 8), (8, 8))))
    ours = nn.ModuleDict({"blocks": blocks, "head": nn.Linear(8, 3)})
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    matrices = {layer.weight: None for layer in theirs["blocks"]}
    optimizers = [
        MuonAdam(ours, matrix_rate=0.05, rate=0.01),
        torch.optim.Muon(list(matrices), 0.05, WEIGHT_DECAY, MOMENTUM, adjust_lr_fn="original"),
        torch.optim.Adam([p for p in theirs.parameters() if p not in matrices], 0.01, (0.9, 0.99)),
    ]
    for _ in range(4):
        for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            reference.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    models = (model.parameters() for model in (start, ours, theirs))
    for first, mine, reference in zip(*models, strict=True):
        # torch's Muon iterates in bfloat16.
        tolerance = 0.04 if reference in matrices else 1e-4
        assert (mine - reference).norm() < tolerance * (reference - first).norm()


def test_only_the_fourier_filters_get_their_decay():
    parts = {
        "far": FourierFilter(PhaedraARConfig()),
        "other": nn.ParameterDict({"table": torch.ones(3)}),
    }
    nn.init.ones_(parts["far"].table)
    MuonAdam(nn.ModuleDict(parts | {"blocks": nn.Linear(1, 1)}), 0.1, 0.01, filter_decay=5).step()
    assert parts["far"].table.unique().tolist() == pytest.approx([math.exp(-0.05)])
    assert parts["other"].table.tolist() == [1, 1, 1]


def test_a_step_moves_each_singular_direction_by_the_quintics_value():
    layer = nn.Linear(2, 2, bias=False)
    nn.init.ones_(layer.weight)
    layer.weight.grad = torch.tensor([[3.0, 0], [0, 4]])
    model = nn.ModuleDict({"blocks": layer, "head": nn.Linear(1, 1)})
    model["head"].bias.grad = torch.ones(1)
    MuonAdam(model, matrix_rate=0.1, rate=0.01).step()
    values = torch.tensor([0.6, 0.8], dtype=torch.float64)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(layer.weight, (1 - 0.1 * WEIGHT_DECAY - 0.1 * values.diag()).float())
