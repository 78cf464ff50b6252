"""Coordinates the processes that torchrun started for one run. Without torchrun, there is one."""

import atexit
import os
from datetime import timedelta

import torch
import torch.distributed as dist

# The other processes wait while the main one trains a tokenizer on the whole corpus.
_TIMEOUT = timedelta(hours=12)


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main() -> bool:
    return os.environ.get("RANK", "0") == "0"


def initialize() -> None:
    if world_size() == 1:
        # Trainer would otherwise use every GPU, and so silently multiply the batch size.
        if torch.cuda.device_count() > 1:
            first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
            os.environ["CUDA_VISIBLE_DEVICES"] = first_gpu
    elif not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=_TIMEOUT)
        atexit.register(dist.destroy_process_group)


def all_reduce(values: torch.Tensor) -> torch.Tensor:
    """Return the sum over all processes. Each process waits here for the others."""
    if world_size() > 1:
        dist.all_reduce(values)
    return values


def broadcast(value: float) -> float:
    """Return the main process's value in every process."""
    contribution = value if is_main() else 0.0
    return all_reduce(torch.tensor(contribution, dtype=torch.float64)).item()


def barrier() -> None:
    broadcast(0)
