"""Runs each argument as a command, since starting processes takes longer than these do.

Each process also notes the windows that it draws, in `drawn-<rank>.txt`, and the number types that
the stencil and the blocks meet, in `types-<rank>.txt`.
"""

import os
import sys

import torch
from accelerate import DistributedType
from accelerate.state import AcceleratorState

from phaedra_ar.blocks.frame import Block
from phaedra_ar.prior.stencil import LinearPrior
from phaedra_stack.cli import main
from phaedra_stack.training.data.batches import Batches

set_up, sample = AcceleratorState.__init__, Batches.__getitem__


def with_fsdp_on_cpus(self, *args, fsdp_plugin=None, **kwargs):
    """accelerate shards only among GPUs, though torch can among CPU processes too."""
    set_up(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
    if fsdp_plugin:
        self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
        if self.mixed_precision != "no":
            fsdp_plugin.set_mixed_precision(self.mixed_precision)


def noted(self, index):
    with open(f"drawn-{os.environ['RANK']}.txt", "a") as notes:
        print(self.windows(1)[0][index][1], file=notes)
    return sample(self, index)


def note_types(module, inputs, output):
    if not (torch.is_grad_enabled() and isinstance(module, Block | LinearPrior)):
        return
    if isinstance(module, Block):
        note = f"block {module.mix.weight.dtype}"
    else:
        context, _, parameters, _ = inputs
        # A value that was cast down and up again has lost its digits all the same.
        whole = not torch.equal(context, context.bfloat16().float())
        types = {str(x.dtype) for x in (context, parameters, module.stencil, output.change)}
        note = f"stencil {' '.join(sorted(types))} {whole=} {module.shape.modulators}"
    with open(f"types-{os.environ['RANK']}.txt", "a") as notes:
        print(note, file=notes)


torch.nn.modules.module.register_module_forward_hook(note_types)
AcceleratorState.__init__, Batches.__getitem__ = with_fsdp_on_cpus, noted
for command in sys.argv[1:]:
    if main(command.split()):
        sys.exit(f"Failed: {command}")
