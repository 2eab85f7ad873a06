"""`apcc export --to torch` writes a layout that runs under DTensor, on gloo ranks."""

import ast
import copy
import itertools
import json
import math
import os
import runpy
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import pipeline
from torch.distributed.pipelining.schedules import get_schedule_class
from torch.distributed.tensor import DTensor

from tests.e2e.exported_layouts import (
    AWKWARD_SPECS,
    HOSTILE_NAMES,
    awkward_plan,
    chain,
    hostile_plan,
    layouts_of,
    search_tightly,
    shard_of,
)
from tests.e2e.problem import MOMENTUM, STEPS, Problem
from tools.reference.cli import apcc, compile_plan, warnings_of
from tools.reference.export import export_onnx
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.matching import mismatches
from tools.reference.program import shard_flags
from tools.reference.training import Run, batch_at

# Forked ranks need not import PyTorch again.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(64, 512), nn.Linear(512, 64)

    def forward(self, x):
        return x + self.down(self.up(x).tanh())


class Wide(nn.Module):
    """Its weights far outweigh its activations."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])

    def forward(self, x, labels):
        for block in self.blocks:
            x = block(x)
        return (x - labels).square().mean()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    torch.manual_seed(0)
    data = {"x": torch.randn(12, 64), "labels": torch.randn(12, 64)}
    return Problem.export(tmp_path_factory.mktemp("wide"), Wide(), data, 4)


def export(plan):
    """Returns the file's globals."""
    apcc("export", plan, "--to", "torch", "-o", plan.with_suffix(".py"))
    return runpy.run_path(plan.with_suffix(".py"))


def on_ranks(count, folder, work):
    """Returns what `work()` gives on each rank."""

    def main(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = dist.FileStore(str(folder / "store"), count)
        limit = timedelta(minutes=5)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=limit)
        torch.save(work(), folder / f"rank{rank}.pt")
        dist.barrier()
        dist.destroy_process_group()

    torch.multiprocessing.start_processes(main, nprocs=count, start_method="fork")
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(count)]


def train(problem, layout, folder):
    """Compares with one device, and returns each rank's shards of the starting parameters."""

    def work():
        meshes = layout["make_meshes"]("cpu")
        model = layout["distribute_module"](copy.deepcopy(problem.model), meshes)
        named = model.named_parameters(remove_duplicate=False)
        shards = {name: value.to_local().detach().clone() for name, value in named}
        update, losses = MOMENTUM.create(model.parameters()), []
        for step in range(STEPS):
            batch = batch_at(problem.data, problem.batch, step)
            update.zero_grad()
            with layout["AsOneDevice"]():
                loss = model(**layout["distribute_inputs"](batch, meshes))
                loss.backward()
            update.step()
            losses.append(loss.item())
        weights = {name: value.full_tensor() for name, value in model.state_dict().items()}
        return losses, weights, shards

    results = on_ranks(len(layout["MESHES"][0]["ranks"]), folder, work)
    for losses, weights, _ in results:
        assert not mismatches(Run(losses, [], weights), problem.pytorch(), problem.model)
    return [shards for _, _, shards in results]


def test_a_searched_layout_trains_as_one_device_does(wide, tmp_path):
    plan = tmp_path / "found.plan"
    mesh = search_tightly(wide.model_file, plan, {"a": 2}, *MOMENTUM.flags())["mesh"]
    layouts = layouts_of(plan)
    for rank, shards in enumerate(train(wide, export(plan), tmp_path)):
        for name, whole in wide.model.named_parameters():
            assert torch.equal(shards[name], whole.flatten()[shard_of(layouts[name], mesh, rank)])
            assert whole.ndim == 1 or 2 * shards[name].numel() == whole.numel()


def test_gpt2_with_fused_qkv_a_tied_embedding_and_ignored_labels(gpt2, tmp_path):
    plan = tmp_path / "gpt2.plan"
    compile_plan(gpt2.model_file, plan, "--mesh", "dp=2,tp=2", *SHARD_FLAGS, *MOMENTUM.flags())
    layout = export(plan)
    shards = train(gpt2, layout, tmp_path)[1]
    assert shards["transformer.h.0.attn.c_attn.weight"].shape == (48, 72)
    heads = layout["placements"]("transformer.h.0.attn.c_attn.weight", exact=True)[1]
    assert (heads.dim, heads.split_factor) == (1, 3)
    assert any("_StridedShard" in line and "c_attn.weight" in line for line in layout["OMISSIONS"])


def test_zero_stores_shards_and_computes_with_whole_weights(wide, tmp_path):
    plan, rows = tmp_path / "zero.plan", shard_flags("x=dp,_", "labels=dp,_")
    compile_plan(wide.model_file, plan, "--mesh", "dp=2", *rows, "--zero", 3, *MOMENTUM.flags())
    layout = export(plan)
    assert layout["placements"]("blocks.0.up.weight")[0].is_replicate()
    for rank, shards in enumerate(train(wide, layout, tmp_path)):
        for name, whole in wide.model.named_parameters():
            assert torch.equal(shards[name], whole.chunk(2)[rank])


def test_losses_and_numbers_are_whole_on_every_rank(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    chain(model)
    compile_plan(model, plan, "--mesh", "dp=2", *shard_flags("x=dp,_"))
    layout, functional = export(plan), nn.functional
    torch.manual_seed(0)
    weight, batches = torch.randn(12, 12), [torch.rand(rows, 12) for rows in (8, 5)]
    losses = [
        functional.mse_loss,
        functional.smooth_l1_loss,
        functional.huber_loss,
        functional.binary_cross_entropy_with_logits,
        lambda y, x: functional.binary_cross_entropy(y.sigmoid(), x, reduction="none").sum(),
        lambda y, x: functional.cross_entropy(y, x.softmax(1)),
        lambda y, x: (y - x).square().mean(),
        lambda y, x: (y - x).square().sum() / y.detach().abs().max().item(),
    ]

    def results(place, whole):
        found = []
        for rows, loss_of in itertools.product(batches, losses):
            x, w = place("x", rows), place("w0", weight.clone()).requires_grad_()
            with layout["AsOneDevice"]():
                loss = loss_of(x @ w, x)
                loss.backward()
                listed = x.sum(0).tolist()
            found.append((loss.item(), listed, whole(w.grad)))
        return found

    def work():
        meshes = layout["make_meshes"]("cpu")
        return results(lambda *given: layout["distribute"](*given, meshes), DTensor.full_tensor)

    expected = results(lambda _, tensor: tensor, torch.clone)
    for found in on_ranks(2, tmp_path, work):
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


def test_exact_placements_give_the_plans_shards(tmp_path):
    plan = awkward_plan(tmp_path)
    layout, layouts = export(plan), layouts_of(plan)
    assert layout["MESHES"][0]["axes"] == {"dp": 2, "tp_0": 2, "tp_1": 2}
    with pytest.raises(ValueError, match="cannot express"):
        layout["placements"]("uneven_heads", exact=True)
    assert any(line.endswith(": 'uneven_heads'") for line in layout["OMISSIONS"])

    def work():
        meshes, whole = layout["make_meshes"]("cpu"), torch.arange(144).view(12, 12)
        return {
            name: layout["distribute"](name, whole, meshes, exact=True).to_local()
            for name in AWKWARD_SPECS
            if name != "uneven_heads"
        }

    for rank, shards in enumerate(on_ranks(8, tmp_path, work)):
        for name, shard in shards.items():
            assert shard.tolist() == shard_of(layouts[name], {"dp": 2, "tp": 4}, rank).tolist()


def test_stage_cuts_run_in_pytorchs_pipeline(wide, tmp_path):
    plan, stages = tmp_path / "stages.plan", ("--pipeline", "pp", "--microbatches", 2)
    compile_plan(wide.model_file, plan, "--mesh", "pp=2", *stages)
    layout, batch = export(plan), batch_at(wide.data, wide.batch, 0)
    assert layout["PIPELINE"]["cuts"] == ["blocks.1"]
    assert [(row["shape"], row["microbatch_dim"]) for row in layout["INPUTS"]] == [([2, 64], 0)] * 2

    class Blocks(Wide):
        def forward(self, x):
            return self.blocks[1](self.blocks[0](x))

    model = Blocks()
    model.load_state_dict(wide.model.state_dict())
    pipe = pipeline(model, (batch["x"][:2],), split_spec=layout["split_spec"]())

    def work():
        rank, group = dist.get_rank(), layout["pipeline_group"]("cpu")
        stage = pipe.build_stage(rank, torch.device("cpu"), group)
        schedule = get_schedule_class(layout["PIPELINE"]["schedule_class"])
        output = schedule(stage, layout["MICROBATCHES"]).step(*[batch["x"]][rank:])
        part = copy.deepcopy(pipe.get_stage_module(rank))
        layout["distribute_module"](part, layout["make_meshes"]("cpu"), f"stage{rank}")
        return output, {name: p.device_mesh.mesh.tolist() for name, p in part.named_parameters()}

    results = on_ranks(2, tmp_path, work)
    loss = (results[1][0] - batch["labels"]).square().mean()
    assert math.isclose(loss.item(), wide.model(**batch).item(), rel_tol=1e-6)
    for rank, (_, held) in enumerate(results):
        rows = [row for row in layout["PARAMETERS"] if row["mesh"] == f"stage{rank}"]
        assert held == {row["name"]: [rank] for row in rows}


def test_cuts_between_convolutions(tmp_path):
    model = nn.Sequential(*(nn.Conv2d(4, 4, 3, padding=1) for _ in range(3))).eval()
    file, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    export_onnx(model, {"x": torch.randn(2, 4, 8, 8)}, file, outputs=["y"])
    compile_plan(file, plan, "--mesh", "pp=3", "--pipeline", "pp")
    layout = export(plan)
    assert (layout["PIPELINE"]["cuts"], layout["OMISSIONS"]) == (["1", "2"], [])


def test_what_is_left_out_is_named(gpt2, tmp_path):
    plan, tables = tmp_path / "all.plan", tmp_path / "all.json"
    compile_plan(
        gpt2.model_file,
        plan,
        *("--mesh", "pp=2,dp=2,tp=2", *SHARD_FLAGS, "--sequence-parallel", "tp", "--zero", 1),
        *("--pipeline", "pp", "--microbatches", 3, "--schedule", "zero-bubble"),
        *("--stage", "transformer.h.0=0", "--stage", "transformer.h.1=1"),
        *("--optimizer", "adamw", "--precision", "bf16", "--recompute", "full"),
    )
    warnings = warnings_of("export", plan, "--to", "torch", "-o", tables)
    written, layout = json.loads(tables.read_text()), export(plan)
    assert written == {key: layout[key.upper()] for key in written}
    assert written["pipeline"]["cuts"] == ["transformer.h.1"]
    assert all(f"warning: {line}\n" in warnings for line in written["omissions"])
    for words in ("sequence", "ZeRO", "3 micro-batches", "zero-bubble", "adamw", "bf16", "(full)"):
        assert words in warnings
    assert "several stages read" in warnings
    assert layout["placements"]("lm_head.weight") == layout["placements"]("transformer.wte.weight")


def test_another_model_is_refused(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    chain(model, ("weight", "onnx::MatMul_7"))
    compile_plan(model, plan)
    layout = export(plan)
    assert any("transposed" in line and "onnx::MatMul_7" in line for line in layout["OMISSIONS"])
    with pytest.raises(KeyError, match="lacks the plan's parameter 'onnx::MatMul_7'"):
        layout["distribute_module"](nn.Linear(12, 12), {})
    with pytest.raises(ValueError, match=r"'weight' is \[5, 12\], but \[12, 12\]"):
        layout["distribute_module"](nn.Linear(12, 5), {})


def test_names_stay_text(tmp_path):
    plan = hostile_plan(tmp_path)
    layout = export(plan)
    assert sorted(row["name"] for row in layout["PARAMETERS"]) == sorted(HOSTILE_NAMES)
    assert layout["MESHES"][0]["name"] == HOSTILE_NAMES[0]
    apcc("export", plan, "--to", "torch", "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["parameters"] == layout["PARAMETERS"]

    text = plan.with_suffix(".py").read_text(encoding="ascii")
    nodes = list(ast.walk(ast.parse(text)))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
    assert {module.partition(".")[0] for module in imported} == {"torch"}
