"""Runs a command in a child that gets SIGKILL at its first file operation, then resumes it in one
that gets it at a later one, and so on until a child finishes. Prints how many were killed."""

import os
import signal
import sys

import torch

import phaedra_stack.training.pipeline
import phaedra_stack.training.tokenizer  # noqa: F401
from phaedra_stack.cli import main

stride, *arguments = sys.argv[1:]
out, kills = arguments[arguments.index("--out") + 1], 0
torch.set_num_threads(1)


def kill_at(operation):
    def watch(event, details):
        nonlocal operation
        changes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.move")
        if (
            (changes or event == "open")
            and out in str(details[0])
            and (operation := operation - 1) < 0
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


while True:
    if not (child := os.fork()):
        kill_at(kills * int(stride))
        os._exit(main([*arguments, "--resume"]))
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        print(kills)
        sys.exit(status)
    kills += 1
