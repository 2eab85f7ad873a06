"""The models and the plans on which a calibrated CPU's estimates are judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import transformers
from torch import nn
from torch.nn import functional

from tools.reference import zoo
from tools.reference.gpt2 import random_gpt2
from tools.reference.huggingface import returning
from tools.reference.program import GPT2_LAYER_SHARDINGS
from tools.reference.training import Tensors
from tools.reference.zoo.language import LLAMA_SHARDINGS

# A model that returns its loss, and rows of data, which larger batches repeat.
Problem = tuple[nn.Module, Tensors]


def _tokens(name: str, vocabulary: int, sequence: int) -> Tensors:
    ids = torch.randint(vocabulary, (64, sequence))
    return {name: ids, "labels": ids.clone()}


class _Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(784, width)
        self.second = nn.Linear(width, width)
        self.third = nn.Linear(width, width)
        self.head = nn.Linear(width, 100)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        x = self.second(functional.gelu(self.first(x))).relu()
        return functional.cross_entropy(self.head(self.third(x).tanh()), labels)


def _mlp(width: int) -> Problem:
    return _Mlp(width).eval(), {"x": torch.randn(512, 784), "labels": torch.randint(100, (512,))}


class _Recommender(nn.Module):
    ROWS, DEPTH = 100_000, 64

    def __init__(self) -> None:
        super().__init__()
        self.users = nn.Embedding(self.ROWS, self.DEPTH)
        self.items = nn.Embedding(self.ROWS, self.DEPTH)
        self.top = nn.Sequential(nn.Linear(self.DEPTH + 81, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, user: torch.Tensor, items: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        own = self.users(user)
        vectors = torch.cat([own[:, None], self.items(items)], dim=1)
        products = (vectors @ vectors.transpose(1, 2)).flatten(1) / self.DEPTH
        logits = self.top(torch.cat([own, products], dim=1)).squeeze(1)
        return functional.binary_cross_entropy_with_logits(logits, label)


def _recommender() -> Problem:
    rows = 1 << 16
    return _Recommender().eval(), {
        "user": torch.randint(_Recommender.ROWS, (rows,)),
        "items": torch.randint(_Recommender.ROWS, (rows, 8)),
        "label": torch.randint(2, (rows,)).float(),
    }


def _gpt2() -> Problem:
    model = random_gpt2(n_layer=4, n_embd=384, n_head=6, vocab_size=8192, n_positions=128)
    return model, _tokens("x", 8192, 128)


def _llama() -> Problem:
    data = _tokens("input_ids", 4000, 512)
    config = transformers.LlamaConfig(
        vocab_size=4000,
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    kind = returning("loss", transformers.LlamaForCausalLM, *data, use_cache=False)
    return kind(config).eval(), data


def _bert() -> Problem:
    """In training mode, so with dropout."""
    data = _tokens("input_ids", 2000, 256)
    config = transformers.BertConfig(
        vocab_size=2000,
        hidden_size=256,
        intermediate_size=1024,
        num_hidden_layers=2,
        num_attention_heads=8,
    )
    return returning("loss", transformers.BertForMaskedLM, *data)(config).train(), data


def _resnet() -> Problem:
    data = {"pixel_values": torch.randn(64, 3, 96, 96), "labels": torch.randint(10, (64,))}
    config = transformers.ResNetConfig(
        embedding_size=32, hidden_sizes=[48, 96, 192], depths=[2, 2, 1], layer_type="basic"
    )
    config.num_labels = 10
    kind = returning("loss", transformers.ResNetForImageClassification, *data)
    return kind(config).train(), data


def _of_zoo(name: str) -> Problem:
    built = zoo.build(name)
    return built.model, built.data


MODELS: dict[str, Callable[[], Problem]] = {
    "mlp": partial(_mlp, 1000),
    "wide-mlp": partial(_mlp, 4096),
    "gpt2": _gpt2,
    "llama": _llama,
    "bert": _bert,
    "resnet": _resnet,
    "lenet": partial(_of_zoo, "lenet"),
    "recommender": _recommender,
}


@dataclass(frozen=True)
class Case:
    """A model and its job flags. On a mesh with `dp`, that axis splits the batch."""

    model: str
    flags: str
    shardings: tuple[str, ...] = ()
    # The benchmark raises it until a step is long enough.
    least_batch: int = 2


CASES = (
    Case("mlp", "--optimizer sgd"),
    Case("wide-mlp", "--optimizer adam --mesh dp=2 --zero 3", least_batch=32),
    Case("gpt2", "--optimizer adamw"),
    Case("gpt2", "--optimizer adamw --mesh tp=2 --sequence-parallel tp", GPT2_LAYER_SHARDINGS),
    Case("gpt2", "--optimizer adam --mesh pp=2 --pipeline pp --microbatches 4", least_batch=4),
    Case("llama", "--optimizer adamw --mesh dp=2 --zero 1 --precision bf16"),
    Case("llama", "--optimizer momentum --recompute full --attention unfused"),
    Case("llama", "--mesh tp=2", LLAMA_SHARDINGS),
    Case("bert", "--optimizer adamw --clip-norm 1 --mesh dp=2"),
    Case("resnet", "--optimizer momentum --mesh dp=2"),
    Case("lenet", "--optimizer sgd"),
    Case("recommender", "--optimizer adam --mesh tp=2", ("users.weight=tp,_", "items.weight=tp,_")),
)
