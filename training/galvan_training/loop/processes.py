"""The processes that torchrun started for one run. Without torchrun, there is one."""

import atexit
import os
from datetime import timedelta

import torch
import torch.distributed as dist

# The others wait while the first process trains a tokenizer on the whole corpus.
_PATIENCE = timedelta(hours=12)


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main() -> bool:
    return os.environ.get("RANK", "0") == "0"


def join() -> None:
    if count() == 1:
        # Trainer would otherwise spread over every GPU, and silently multiply the batch size.
        if torch.cuda.device_count() > 1:
            first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
            os.environ["CUDA_VISIBLE_DEVICES"] = first
    elif not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(dist.destroy_process_group)


def total(values: torch.Tensor) -> torch.Tensor:
    """The sum over all processes, each of which waits here for the rest."""
    if count() > 1:
        dist.all_reduce(values)
    return values


def from_main(value: float) -> float:
    return total(torch.tensor(value if is_main() else 0.0, dtype=torch.float64)).item()


def wait() -> None:
    from_main(0)
