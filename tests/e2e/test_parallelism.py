"""Each known way to split a model is right, and communicates what an expert's code would."""

from collections import Counter

import pytest
import torch

from tests.e2e.listing import collectives
from tests.e2e.problem import MOMENTUM, Problem
from tools.reference import zoo
from tools.reference.cli import compile_plan
from tools.reference.program import shard_flags
from tools.reference.zoo.architecture import BATCH
from tools.reference.zoo.language import LAYERS, LLAMA_SHARDINGS, SEQUENCE, mixtral

WIDTH, HEAD_WIDTH = 48, 8


def activation_collectives(plan, axis):
    """Counts the tensors of more than a vector for each example, which ViT's class token is."""
    crossing = collectives(plan, axis)
    return Counter(one.operation for one in crossing for size in one.sizes if size > BATCH * WIDTH)


@pytest.mark.parametrize("name", ["gpt2", "llama", "llama_left_padded", "llama_packed", "bert"])
def test_megatron_reduces_activations_and_never_gathers_logits(exported, tmp_path, name):
    plan = tmp_path / "model.plan"
    compile_plan(exported(name).model_file, plan, *zoo.expert_flags(name), *MOMENTUM.flags())
    crossing = collectives(plan, "tp")
    assert {one.operation for one in crossing} == {"all_reduce"}
    # Four in a layer, the embedding's, and that of the head's gradient.
    assert activation_collectives(plan, "tp") == {"all_reduce": 4 * LAYERS + 2}
    assert max(one.elements for one in crossing) <= BATCH * SEQUENCE * WIDTH


@pytest.mark.parametrize("name", ["gpt2", "llama", "llama_left_padded", "bert", "vit", "t5"])
def test_sequence_parallelism_scatters_activations_and_saves_memory(exported, tmp_path, name):
    problem, job = exported(name), zoo.expert_flags(name)
    plain = compile_plan(problem.model_file, tmp_path / "plain.plan", *job, *MOMENTUM.flags())
    split = problem.assert_matches_pytorch(tmp_path, *job, "--sequence-parallel", "tp")
    assert split["peak_memory_bytes"] < plain["peak_memory_bytes"]

    before = activation_collectives(tmp_path / "plain.plan", "tp")
    after = activation_collectives(tmp_path / "model.plan", "tp")
    assert set(before) == {"all_reduce"}
    assert set(after) == {"reduce_scatter", "all_gather"}
    assert after["reduce_scatter"] == before["all_reduce"]
    # The backward pass gathers each layer's input again, instead of keeping it whole.
    assert after["all_gather"] > after["reduce_scatter"]


@pytest.mark.parametrize("name", ["gpt2", "llama_packed", "bert"])
def test_a_split_sequence_crosses_attention_by_all_to_all(exported, tmp_path, name):
    problem = exported(name)
    inputs = shard_flags(*(f"{key}=dp,sp" for key in problem.data))
    problem.assert_matches_pytorch(tmp_path, "--mesh", "dp=2,sp=3", *inputs)
    # Queries, keys, values and the result, and the gradient of each.
    assert activation_collectives(tmp_path / "model.plan", "sp") == {"all_to_all": 8 * LAYERS}


def test_fewer_key_value_heads_than_ranks(exported, tmp_path):
    exported("llama").assert_matches_pytorch(
        tmp_path, "--mesh", "tp=4", *shard_flags(*LLAMA_SHARDINGS)
    )
    # A rank attends with two of the eight query heads, and gathers no other.
    gathered = [
        one for one in collectives(tmp_path / "model.plan", "tp") if one.operation != "all_reduce"
    ]
    assert all(one.elements <= BATCH * SEQUENCE * HEAD_WIDTH for one in gathered), gathered


@pytest.mark.parametrize("name", ["resnet", "unet"])
def test_split_images_exchange_only_their_borders(exported, tmp_path, name):
    problem, job = exported(name), (*zoo.expert_flags(name), *MOMENTUM.flags())
    estimate = compile_plan(problem.model_file, tmp_path / "model.plan", *job)
    within_rows = {one["kind"]: one for one in estimate["collectives"] if one["axes"] == ["rows"]}
    # A send_recv moves the few rows by which the shards of two resolutions do not line up.
    assert {"permute"} <= within_rows.keys() <= {"permute", "send_recv", "all_reduce"}
    image_bytes = next(iter(problem.data.values()))[0].nbytes
    for entry in within_rows.values():
        assert entry["bytes_received"] / entry["count"] < image_bytes / 3, entry


def test_split_experts_stay_where_they_are(exported, tmp_path):
    plan = tmp_path / "model.plan"
    job = (*zoo.expert_flags("mixtral"), *MOMENTUM.flags())
    compile_plan(exported("mixtral").model_file, plan, *job)
    # The experts' results, and the gradient of their input. Their hidden activations stay too.
    assert [one.operation for one in collectives(plan, "ep")] == ["all_reduce"] * 2 * LAYERS


def test_tokens_travel_to_experts_that_share_their_axis(tmp_path):
    # Wide enough that moving the weights would cost more, as in a real model.
    torch.manual_seed(1)
    built = mixtral(expert_width=512)
    problem = Problem.export(tmp_path, built.model, built.data, BATCH)
    job = shard_flags("input_ids=ep,_", "labels=ep,_", *built.shardings)
    problem.assert_matches_pytorch(tmp_path, "--mesh", "ep=3", *job)
    # Each token goes to two experts.
    largest = max(one.elements for one in collectives(tmp_path / "model.plan", "ep"))
    assert largest <= 2 * BATCH * SEQUENCE * WIDTH


def test_split_tables_stay_where_they_are(exported, tmp_path):
    plan = tmp_path / "model.plan"
    job = (*zoo.expert_flags("recommender"), *MOMENTUM.flags())
    compile_plan(exported("recommender").model_file, plan, *job)
    assert {one.operation for one in collectives(plan, "tp")} == {"all_reduce"}
