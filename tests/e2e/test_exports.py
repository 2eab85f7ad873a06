"""A file whose training problem is not the user's is put right, or refused."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file

from tests.e2e import models
from tests.e2e.problem import MOMENTUM, Problem
from tools.reference.cli import ApccError, compile_plan, run_plan
from tools.reference.training import batch_at


class DetachedMlp(models.Mlp):
    def forward(self, x, labels):
        prediction = self.predict(x)
        return (prediction * prediction.detach() * labels).mean()


def test_detach_stops_the_gradient(tmp_path):
    problem = Problem.export(tmp_path, models.mlp(DetachedMlp), models.mlp_data(), models.MLP_BATCH)
    problem.assert_matches_pytorch(tmp_path)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_optimized_export_that_lost_a_detach_is_refused(tmp_path):
    example = tuple(batch_at(models.mlp_data(), models.MLP_BATCH, 0).values())
    torch.onnx.export(models.mlp(DetachedMlp), example, tmp_path / "m.onnx", verbose=False)
    with pytest.raises(ApccError, match=r"detach\(\).*optimize=False"):
        compile_plan(tmp_path / "m.onnx", tmp_path / "m.plan", *MOMENTUM.flags())


def test_an_exponent_is_not_trained(tmp_path):
    graph = helper.make_graph(
        [
            helper.make_node("Sub", ["w", "x"], ["difference"]),
            helper.make_node("Pow", ["difference", "two"], ["loss"]),
        ],
        "square",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [])],
        [helper.make_tensor_value_info("loss", onnx.TensorProto.FLOAT, [])],
        [numpy_helper.from_array(np.float32(v), name) for name, v in {"w": 0, "two": 2}.items()],
    )
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    save_file({"x": torch.tensor(4.0)}, tmp_path / "data.safetensors")
    compile_plan(tmp_path / "m.onnx", tmp_path / "m.plan", "--optimizer", "sgd", "--lr", "0.25")
    # Each step halves the distance to 4.
    assert run_plan(tmp_path / "m.plan", tmp_path / "data.safetensors", 3).losses == [16, 4, 1]
