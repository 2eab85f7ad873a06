"""With --microbatch-statistics, batch norm trains as under PyTorch's gradient accumulation."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import apcc
from tests.e2e.problem import Problem
from tools.reference.program import APCC, shard_flags
from tools.reference.training import batch_at

BATCH, MICROBATCHES = 12, 3


class Normed(nn.Module):
    """A norm that is exported as an operator, and one that is called twice and spelled out."""

    def __init__(self, momentum):
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 3, bias=False)
        self.image_norm = nn.BatchNorm2d(3)
        self.fc = nn.Linear(12, 4, bias=False)
        self.norm = nn.BatchNorm1d(4, momentum=momentum)

    def forward(self, x, y):
        hidden = self.norm(self.fc(self.image_norm(self.conv(x)).tanh().flatten(1)))
        return (self.norm(hidden.tanh()) - y).square().mean()


class Accumulated(Normed):
    def forward(self, x, y):
        pieces = zip(x.chunk(MICROBATCHES), y.chunk(MICROBATCHES), strict=True)
        return torch.stack([Normed.forward(self, *piece) for piece in pieces]).mean()


@pytest.mark.parametrize("momentum", [0.1, None])
def test_each_microbatch_moves_the_running_statistics(tmp_path, momentum):
    torch.manual_seed(0)
    model, reference = Normed(momentum), Accumulated(momentum)
    reference.load_state_dict(model.state_dict())
    data = {"x": torch.randn(2 * BATCH, 2, 4, 4), "y": torch.randn(2 * BATCH, 4)}
    problem = Problem(reference, data, BATCH, tmp_path / "m.onnx", tmp_path / "data.safetensors")
    assert apcc.export(model, batch_at(data, BATCH, 0), problem.model_file, program=APCC).compared
    save_file(data, problem.data_file)
    problem.assert_matches_pytorch(
        tmp_path,
        *["--mesh", "dp=2", *shard_flags("x=dp,_,_,_")],
        *["--microbatches", str(MICROBATCHES), "--microbatch-statistics"],
    )
    trained = load_file(tmp_path / "trained.safetensors")
    for name, expected in problem.pytorch().weights.items():
        if ".running_" in name or name.endswith(".num_batches_tracked"):
            torch.testing.assert_close(trained[name], expected, rtol=1e-4, atol=1e-5, msg=name)
