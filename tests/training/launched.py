"""Runs a trainer's module as `-m` does, and watches its loop: launched.py FOLDER KILL_AT MODULE ARGUMENTS..."""

import os
import runpy
import signal
import sys
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedType, FullyShardedDataParallelPlugin, PartialState
from safetensors.torch import save_file

from talking.training import loop

folder, kill_at, module = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
rank, train = os.environ.get("RANK", "0"), loop.train
loop._LOG_STEPS, loop._CHECKPOINT_SECONDS, loop._CHECKPOINT_SHARE = 3, 0, float("inf")

if os.environ.get("ACCELERATE_USE_FSDP") == "true":
    # accelerate turns FSDP on only for GPUs, although torch shards on CPUs too.
    state = Accelerator(cpu=True).state
    state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
    state.fsdp_plugin = FullyShardedDataParallelPlugin()
    state.fsdp_plugin.set_mixed_precision(state.mixed_precision)


def watched(model, steps, work, seed, progress):
    def note(line):
        with (folder / f"{rank}.log").open("a") as log:
            print(work.name, line, file=log)

    def watch(_task, done, _total):
        if f"{work.name}:{done}" == kill_at and rank == "0":
            os.kill(os.getpid(), signal.SIGKILL)
        note(f"step {done} seed {torch.initial_seed()}")

    def weights():
        return {name: tensor.clone().contiguous() for name, tensor in model.state_dict().items()}

    def look(module, _inputs):
        note(f"holds {' '.join({type(weight).__name__ for weight in module.parameters()})}")

    model.register_forward_pre_hook(look)
    save_file(weights(), folder / f"{work.name}.before.{rank}")
    train(model, steps, work, seed, watch)
    save_file(weights(), folder / f"{work.name}.{rank}")


loop.train, sys.argv = watched, sys.argv[3:]
runpy.run_module(module, run_name="__main__")
