"""One rank of PyTorch. For each number on its input, it takes so many steps and prints JSON.

It stays alive between rounds, because torch.compile takes far longer than they do.
"""

import argparse
import json
import os
import resource
import sys
import time
from typing import Any

import torch
from torch import distributed
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from benchmarks.peers import workloads
from tools.reference.training import Optimizer, batch_at


def _wrapped(model: Any, mode: str) -> Any:
    if mode == "compile":
        return torch.compile(model)
    if mode == "ddp":
        return DistributedDataParallel(model, gradient_as_bucket_view=True)
    if mode == "fsdp2":
        for part in (*model.transformer.h, model):
            fully_shard(part)
    return model


def main() -> None:
    """Ends with its input."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("mode", choices=["eager", "compile", "ddp", "fsdp2"])
    for name in ("--rank", "--ranks", "--threads"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--store", required=True, help="a file through which the ranks meet")
    flags = parser.parse_args()

    # Gloo writes to standard output too.
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    torch.set_num_threads(flags.threads)
    if flags.ranks > 1:
        store = f"file://{flags.store}"
        distributed.init_process_group("gloo", store, rank=flags.rank, world_size=flags.ranks)
    model, data, batch_size = workloads.build(flags.workload)
    model = _wrapped(model, flags.mode)
    optimizer = Optimizer("adamw", flags.lr).create(model.parameters())

    for line in sys.stdin:
        losses, seconds = [], []
        for step in range(int(line)):
            whole = batch_at(data, batch_size, step)
            batch = {name: rows.chunk(flags.ranks)[flags.rank] for name, rows in whole.items()}
            start = time.perf_counter()
            optimizer.zero_grad()
            loss = model(**batch)
            loss.backward()
            optimizer.step()
            seconds.append(time.perf_counter() - start)
            losses.append(loss.item())
        resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            json.dumps({"losses": losses, "seconds": seconds, "resident": resident}), file=results
        )
    if flags.ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
