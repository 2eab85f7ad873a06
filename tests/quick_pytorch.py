"""Makes PyTorch quick on many tiny models, for the end-to-end tests and those of the packages."""

import gc
from functools import cache

import torch
from torch._export import utils as export_utils
from torch.onnx._internal.exporter._registration import ONNXRegistry

# The models are too small for more to pay.
torch.set_num_threads(1)

# Each export would parse the source of every operator again, which is half of a small one's time.
ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))

# It would also look all composite operators up again, many times over. No test defines one.
export_utils._materialize_cpp_cia_ops = cache(export_utils._materialize_cpp_cia_ops)


def pytest_collection_finish() -> None:
    """What is imported by now lives to the end."""
    gc.freeze()
