"""Small PyTorch models and their data. Each function gives the same values on every call."""

from pathlib import Path

import torch
from torch import nn
from transformers import GPT2Config

from tools.reference.gpt2 import Gpt2Loss, random_gpt2
from tools.reference.training import Tensors
from tools.reference.zoo.architecture import perturbed

GPT2_LAYERS, GPT2_VOCABULARY, GPT2_BATCH, GPT2_SEQUENCE = 2, 101, 12, 14
MLP_BATCH = 6
TWO_MESH_BATCH = 4
TWO_MESH_JOB = ("--job", Path(__file__).with_name("two_meshes.textproto"))
# Fewer than a test has steps, so that the data wraps round.
BATCHES = 3


def gpt2(attention: str = "sdpa") -> Gpt2Loss:
    """Six heads and an odd vocabulary, which few meshes divide evenly."""
    return perturbed(
        random_gpt2(
            n_layer=GPT2_LAYERS,
            n_head=6,
            n_embd=48,
            n_positions=32,
            vocab_size=GPT2_VOCABULARY,
            attn_implementation=attention,
        )
    )


def dropping_gpt2() -> Gpt2Loss:
    """The weights of `gpt2`, in training mode and with every kind of dropout."""
    plain, rates = gpt2(), {"attn_pdrop": 0.3, "embd_pdrop": 0.3, "resid_pdrop": 0.3}
    model = Gpt2Loss(GPT2Config.from_dict(plain.config.to_dict() | rates)).train()
    model.load_state_dict(plain.state_dict())
    return model


def gpt2_data(batch: int = GPT2_BATCH, sequence: int = GPT2_SEQUENCE) -> Tensors:
    """Rows ignore different numbers of labels, so a mean of the ranks' means is wrong."""
    torch.manual_seed(1)
    x = torch.randint(GPT2_VOCABULARY, (BATCHES * batch, sequence))
    ignored = torch.arange(len(x))[:, None] % sequence
    return {"x": x, "labels": x.masked_fill(torch.arange(sequence) <= ignored, -100)}


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(7, 10)
        self.output = nn.Linear(10, 3)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.output(self.hidden(x).tanh())

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.mse_loss(self.predict(x), labels)


class MlpWithPredictions(Mlp):
    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return super().forward(x, labels), self.predict(x)


def mlp(kind: type[Mlp] = Mlp, seed: int = 0) -> Mlp:
    torch.manual_seed(seed)
    return perturbed(kind())


def mlp_data() -> Tensors:
    torch.manual_seed(1)
    rows = BATCHES * MLP_BATCH
    return {"x": torch.randn(rows, 7), "labels": torch.randn(rows, 3)}


class TwoMesh(nn.Module):
    """Everything up to the GELU is meant for one mesh, and the two heads for another."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1024, 1024)
        self.up = nn.Linear(1024, 4096)
        self.mix = nn.Parameter(torch.randn(4096, 4096) / 64)
        self.left = nn.Linear(4096, 1024)
        self.right = nn.Linear(4096, 1024)

    def forward(self, ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        hidden = nn.functional.gelu(self.up(self.embedding(ids)) @ self.mix, approximate="tanh")
        return (self.left(hidden) + self.right(hidden) - labels).square().mean()


def two_mesh() -> TwoMesh:
    """Its starting weights are all random already."""
    torch.manual_seed(0)
    return TwoMesh().eval()


def two_mesh_data() -> Tensors:
    torch.manual_seed(1)
    rows = BATCHES * TWO_MESH_BATCH
    return {"ids": torch.randint(1024, (rows,), dtype=torch.int32), "labels": torch.randn(rows, 1)}
