"""Attention becomes one op however it was spelled, with memory linear in the sequence."""

import json
import re

import pytest
import torch
from torch import nn

from tests.e2e.listing import instructions
from tests.e2e.problem import MOMENTUM, Problem
from tests.e2e.tiers import slow_except
from tools.reference import zoo
from tools.reference.cli import compile_plan
from tools.reference.program import shard_flags
from tools.reference.zoo.architecture import BATCH, ROWS, perturbed

# Two layers each, but for these. T5's decoder has two in a layer.
ATTENTIONS = {"t5": 6, "nanogpt": 1, "encoder_layer": 1}
WITH_ATTENTION = [
    name for name in zoo.MODELS if name not in ("resnet", "unet", "recommender", "lenet")
]


def attentions(plan):
    return sum(instruction.operation.startswith("attention") for instruction in instructions(plan))


def attention_notes(plan):
    """`compile` prints the plan's notes."""
    return [note for note in json.loads(plan.read_text()).get("notes", []) if "attention" in note]


@pytest.mark.parametrize("name", WITH_ATTENTION)
def test_the_spelling_is_recognized(exported, tmp_path, name):
    plan = tmp_path / "plan.json"
    compile_plan(exported(name).model_file, plan, *zoo.expert_flags(name))
    assert attention_notes(plan) == []
    assert attentions(plan) == ATTENTIONS.get(name, 2)


def promises(plan):
    """What each attention promises of its comparisons."""
    texts = [one.text for one in instructions(plan) if one.operation.startswith("attention")]
    return [
        found[0] if (found := re.search(r"causal( within \d+)?", text)) else "" for text in texts
    ]


@pytest.mark.parametrize(
    ("name", "promise"),
    [
        ("gpt2", "causal"),
        ("llama", "causal"),
        ("llama_left_padded", "causal"),
        ("mistral", "causal within 7"),
        ("llama_packed", ""),
        ("bert", ""),
    ],
)
def test_causal_masks_are_promised_forward_and_backward(exported, tmp_path, name, promise):
    plan = tmp_path / "model.plan"
    compile_plan(exported(name).model_file, plan, *zoo.expert_flags(name), *MOMENTUM.flags())
    assert promises(plan) == [promise] * 4


def test_split_queries_are_not_promised_to_be_causal(exported, tmp_path):
    plan, problem = tmp_path / "model.plan", exported("llama")
    split = shard_flags(*(f"{name}=_,sp" for name in problem.data))
    compile_plan(problem.model_file, plan, "--mesh", "sp=3", *split)
    assert promises(plan) == [""] * 2


class CappedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 3 * 8)

    def forward(self, x, target):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        scores = 2 * (q @ k.mT / 2).tanh()
        return nn.functional.mse_loss(scores.softmax(-1) @ v, target)


def test_another_spelling_runs_decomposed_with_a_note(tmp_path):
    torch.manual_seed(0)
    data = {name: torch.randn(ROWS, 19, 8) for name in ("x", "target")}
    problem = Problem.export(tmp_path, perturbed(CappedAttention()), data, BATCH)
    problem.assert_matches_pytorch(tmp_path, "--mesh", "sp=3", "--shard", "x=_,sp,_")
    compile_plan(problem.model_file, tmp_path / "plan.json")
    (note,) = attention_notes(tmp_path / "plan.json")
    assert "decomposed" in note


@pytest.mark.parametrize("name", zoo.ATTENTION_SPELLINGS)
def test_other_spellings_match_pytorch(exported, tmp_path, name):
    exported(name).assert_matches_pytorch(tmp_path, *zoo.expert_flags(name))


@pytest.mark.parametrize("name", WITH_ATTENTION)
def test_unfused_matches_pytorch(exported, tmp_path, name):
    job = (*zoo.expert_flags(name), "--attention", "unfused")
    exported(name).assert_matches_pytorch(tmp_path, *job)
    assert attentions(tmp_path / "model.plan") == 0


@pytest.mark.parametrize(
    "name", slow_except(["llama", "llama_left_padded", "llama_packed", "mistral"], ["llama"])
)
def test_memory_is_linear_in_the_sequence_only_when_fused(tmp_path, name):
    built = zoo.build(name)
    problem = Problem.export(
        tmp_path, built.model, built.data, BATCH, dynamic_dims=["batch", "seq"]
    )

    def growth(attention):
        """What a doubling of the sequence adds, over what the doubling before it added."""
        job = (*built.expert_flags(), *MOMENTUM.flags(), "--attention", attention)
        short, medium, long = (
            compile_plan(
                problem.model_file,
                tmp_path / "model.plan",
                *(*job, "--dim", f"batch={BATCH}", "--dim", f"seq={sequence}"),
            )["peak_memory_bytes"]
            for sequence in (4096, 8192, 16384)
        )
        return (long - medium) / (medium - short)

    assert growth("fused") == pytest.approx(2, rel=0.05)
    # A long sequence's mask is not folded into a constant.
    promise = {"llama_packed": "", "mistral": "causal within 7"}.get(name, "causal")
    assert promises(tmp_path / "model.plan") == [promise] * 4
    # Near 4, but the number of score tensors that share memory varies with their size.
    assert growth("unfused") > 3
