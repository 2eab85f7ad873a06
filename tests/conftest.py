"""Makes PyTorch quick on many tiny models, for the end-to-end tests and those of the packages."""

import gc
from functools import cache

import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry

# The models are too small for more to pay.
torch.set_num_threads(1)

# The exporter makes millions of objects, and the collector would keep going through them.
gc.set_threshold(100_000)

# Each export would parse the source of every operator again, which is half of a small one's time.
ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))


def pytest_collection_finish() -> None:
    """What is imported by now lives to the end."""
    gc.freeze()
