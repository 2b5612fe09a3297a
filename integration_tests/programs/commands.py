"""Runs each argument as a command, since starting processes takes longer than these do.

Each process also notes the windows that it draws, in `drawn-<rank>.txt`.
"""

import os
import sys

from accelerate import DistributedType
from accelerate.state import AcceleratorState

from phaedra_stack.cli import main
from phaedra_stack.training.data.batches import Batches

set_up, sample = AcceleratorState.__init__, Batches.__getitem__


def with_fsdp_on_cpus(self, *args, fsdp_plugin=None, **kwargs):
    """accelerate shards only among GPUs, though torch can among CPU processes too."""
    set_up(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
    if fsdp_plugin:
        self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin


def noted(self, index):
    with open(f"drawn-{os.environ['RANK']}.txt", "a") as notes:
        print(self.windows(1)[0][index][1], file=notes)
    return sample(self, index)


AcceleratorState.__init__, Batches.__getitem__ = with_fsdp_on_cpus, noted
for command in sys.argv[1:]:
    if main(command.split()):
        sys.exit(f"Failed: {command}")
