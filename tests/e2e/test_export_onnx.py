"""`apcc export --to onnx` writes ONNX's multi-device annotations, and `compile` reads them."""

import json
import re
import shutil

import onnx
import pytest
from onnx import helper

from tests.e2e.exported_layouts import (
    AWKWARD_SPECS,
    awkward_plan,
    chain,
    hostile_plan,
    layouts_of,
    search_tightly,
    shard_of,
)
from tests.e2e.problem import MOMENTUM, STEPS
from tests.e2e.refusals import refuses
from tools.reference.cli import ApccError, apcc, compile_plan, run_plan, warnings_of
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.matching import mismatches
from tools.reference.program import shard_flags


def export(plan, *flags):
    file = plan.with_name("exported.onnx")
    apcc("export", plan, "--to", "onnx", "-o", file, *flags)
    onnx.checker.check_model(file, full_check=True)
    return file


def round_trip(plan, *flags):
    """Returns the exported file, which compiles to again.plan."""
    file, again = export(plan), plan.with_name("again.plan")
    compile_plan(file, again, *flags)
    assert layouts_of(again) == layouts_of(plan)
    return file


def without_metadata(file):
    model = onnx.load(file, load_external_data=False)
    kept = [entry for entry in model.metadata_props if entry.key != "apcc.layout"]
    assert len(kept) == len(model.metadata_props) - 1
    helper.set_model_props(model, {entry.key: entry.value for entry in kept})
    onnx.save(model, file)
    return file


def traffic(plan):
    return json.loads(apcc("estimate", plan, "--json"))["collectives"]


def job_of(plan):
    apcc("export", plan, "--to", "job", "-o", plan.with_suffix(".json"))
    return json.loads(plan.with_suffix(".json").read_text())


def spec(name, devices, *dims, groups=None):
    """Each of `dims` is an axis, and then its pieces: a number of shards, or a size and that."""
    message = onnx.ShardingSpecProto(tensor_name=name, device=devices)
    for key, group in (groups or {}).items():
        message.index_to_device_group_map.add(key=key, value=group)
    for axis, *pieces in dims:
        dim = message.sharded_dim.add(axis=axis)
        for piece in pieces:
            size, shards = piece if isinstance(piece, tuple) else (None, piece)
            dim.simple_sharding.add(dim_value=size, num_shards=shards)
    return message


def annotated(folder, devices, *of_nodes, stages=(None, None), name="theirs"):
    """A chain of two products, as another writer would annotate it."""
    model = chain(folder / "theirs.onnx")
    model.ir_version = 11
    model.configuration.add(name="theirs", num_devices=devices)
    for node, specs, stage in zip(model.graph.node, of_nodes, stages, strict=False):
        node.device_configurations.add(
            configuration_id=name, sharding_spec=specs, pipeline_stage=stage
        )
    onnx.save(model, folder / "theirs.onnx")
    return folder / "theirs.onnx"


def test_a_searched_layout_imports_back(gpt2, tmp_path):
    plan, again = tmp_path / "found.plan", tmp_path / "again.plan"
    search_tightly(gpt2.model_file, plan, {"a": 2, "b": 2}, *MOMENTUM.flags())
    assert any("{" in layout for name, layout in layouts_of(plan).items() if "weight" in name)
    round_trip(plan, *MOMENTUM.flags())
    # The weights have moved to the new folder too.
    assert (tmp_path / "exported.onnx.data").exists()
    run = run_plan(again, gpt2.data_file, STEPS, save_weights=tmp_path / "trained.safetensors")
    assert not mismatches(run, gpt2.pytorch(), gpt2.model)


def test_the_annotations_are_onnxs_own(gpt2, tmp_path):
    plan = tmp_path / "gpt2.plan"
    compile_plan(gpt2.model_file, plan, "--mesh", "dp=2,tp=2", *SHARD_FLAGS)
    file = round_trip(plan)
    assert traffic(tmp_path / "again.plan") == traffic(plan)
    model = onnx.load(file)
    assert model.ir_version == 11
    assert [(each.name, each.num_devices) for each in model.configuration] == [("apcc", 4)]
    specs = {
        each.tensor_name: each
        for node in model.graph.node
        for configuration in node.device_configurations
        for each in configuration.sharding_spec
    }
    qkv = "transformer.h.0.attn.c_attn.weight"
    assert specs[qkv] == spec(qkv, [-1, -2], (1, (3, 1), (48, 2)), groups={-1: [0, 2], -2: [1, 3]})
    assert specs["x"] == spec("x", [-1, -2], (0, (12, 2)), groups={-1: [0, 1], -2: [2, 3]})

    compile_plan(without_metadata(file), tmp_path / "bare.plan")
    assert layouts_of(tmp_path / "bare.plan") == {
        name: layout.replace("dp", "axis0").replace("tp", "axis1")
        for name, layout in layouts_of(plan).items()
    }


@pytest.mark.parametrize("virtual_stages", [1, 2])
def test_a_pipeline_with_everything(dynamic_gpt2, tmp_path, virtual_stages):
    plan, training = tmp_path / "all.plan", ("--optimizer", "adamw")
    compile_plan(
        dynamic_gpt2.model_file,
        plan,
        *("--dim", "batch=12", "--dim", "seq=14", "--mesh", "dp=2,pp=2,tp=2", *SHARD_FLAGS),
        *("--pipeline", "pp", "--microbatches", 2, "--virtual-stages", virtual_stages),
        *("--zero", 3, "--sequence-parallel", "tp", *training),
    )
    file = round_trip(plan, *training)
    assert traffic(tmp_path / "again.plan") == traffic(plan)
    stages = {node.device_configurations[0].pipeline_stage for node in onnx.load(file).graph.node}
    assert stages == set(range(2 * virtual_stages))
    warnings = warnings_of("export", plan, "--to", "onnx", "-o", file)
    for words in ("ZeRO", "sequence parallelism", "2 micro-batches", "adamw"):
        assert words in warnings


def test_stages_need_no_metadata(gpt2, tmp_path):
    plan, bare = tmp_path / "stages.plan", tmp_path / "bare.plan"
    flags = ("--mesh", "pp=2,dp=1,tp=2", *SHARD_FLAGS, "--pipeline", "pp", "--microbatches", 2)
    compile_plan(gpt2.model_file, plan, *flags)
    compile_plan(without_metadata(export(plan)), bare, "--microbatches", 2)
    before, after = layouts_of(plan), layouts_of(bare)
    # The tied embedding goes by its other name.
    for name in gpt2.model.state_dict().keys() - {"transformer.wte.weight"}:
        assert after[name] == before[name].replace("tp", "axis0").replace("stage", "mesh")


def test_orders_parts_factors_and_uneven_shards(tmp_path):
    plan, bare = awkward_plan(tmp_path, uneven="_,tp(2@1)+dp+tp(2@2)"), tmp_path / "bare.plan"
    file = round_trip(plan)
    assert "'uneven', 'uneven_heads'" in warnings_of("export", plan, "--to", "onnx", "-o", file)
    axes = compile_plan(without_metadata(file), bare)["mesh"]
    before, after = layouts_of(plan), layouts_of(bare)
    for name in AWKWARD_SPECS:
        for rank in range(8):
            held = shard_of(before[name], {"dp": 2, "tp": 4}, rank)
            assert shard_of(after[name], axes, rank).tolist() == held.tolist()


def test_several_meshes_inner_values_and_op_annotations(tmp_path):
    model, plan, job = tmp_path / "model.onnx", tmp_path / "model.plan", tmp_path / "job"
    chain(model, ("w0", "w1", "w2"))
    job.write_text("""
        meshes { name: "A" axes { name: "a" size: 2 } ranks: [4, 1] }
        meshes { name: "B" axes { name: "b" size: 3 } ranks: [0, 2, 3] }
        shard { pattern: "w0" spec: "_,a" }
        shard { pattern: "h0" spec: "a,_" }
        shard { pattern: "w2" spec: "b,_" mesh: "B" }
        ops { pattern: "n1" operands: "_,a" }""")
    compile_plan(model, plan, "--job", job)
    round_trip(plan)
    assert traffic(tmp_path / "again.plan") == traffic(plan)


def test_annotations_on_a_functions_call(tmp_path):
    file, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    model = chain(file)
    product = [helper.make_node("MatMul", ["a", "b"], ["c"])]
    model.functions.append(
        helper.make_function("mine", "Product", ["a", "b"], ["c"], product, model.opset_import)
    )
    model.opset_import.add(domain="mine", version=1)
    model.graph.node[0].domain, model.graph.node[0].op_type = "mine", "Product"
    onnx.save(model, file)
    compile_plan(file, plan, "--mesh", "tp=2", "--shard", "w0=_,tp")
    round_trip(plan)


def test_names_stay_text(tmp_path):
    round_trip(hostile_plan(tmp_path))


def test_another_writers_shardings(tmp_path):
    file = annotated(
        tmp_path,
        4,
        # Columns are listed first, so they number the shards.
        [spec("w0", [0, 1, 2, 3], (-1, 2), (0, 2)), spec("x", [0, 1, 2, 3])],
        [spec("h0", [7, 8], (1, (3, 1), 2), groups={7: [0, 2], 8: [1, 3]})],
    )
    plan = tmp_path / "theirs.plan"
    assert "comes from the file's" in warnings_of("compile", file, "-o", plan)
    assert layouts_of(plan).items() >= {
        ("w0", "[12{axis1}, 12{axis0}]"),
        ("x", "[8, 12]"),
        ("h0", "[8, 3*4{axis1}]"),
    }
    apcc("check", file)

    compile_plan(file, plan, "--shard", "w0=_,axis1")
    assert layouts_of(plan)["w0"] == "[12, 12{axis1}]"
    assert "set aside" in warnings_of("compile", file, "--mesh", "dp=2", "-o", plan)
    assert layouts_of(plan)["w0"] == "[12, 12]"


def test_another_writers_order_of_devices(tmp_path):
    file = annotated(tmp_path, 3, [spec("w0", [2, 0, 1], (1, 3))], [spec("w1", [0, 1, 2], (0, 3))])
    plan = tmp_path / "theirs.plan"
    compile_plan(file, plan)
    assert job_of(plan)["meshes"][0]["ranks"] == [2, 0, 1]
    assert layouts_of(plan)["w0"] == "[12, 12{axis0}] on mesh0"
    assert layouts_of(plan)["w1"] == "[12{axis0}, 12] on mesh1"
    apcc("check", file)


def test_another_writers_stages(tmp_path):
    file, plan = annotated(tmp_path, 2, [], [], stages=(1, 2)), tmp_path / "theirs.plan"
    assert [each["kind"] for each in compile_plan(file, plan)["collectives"]] == ["send_recv"]
    assert [layouts_of(plan)[name][-5:] for name in ("w0", "w1")] == ["mesh0", "mesh1"]


def test_what_apcc_cannot_follow_is_noted(tmp_path):
    file = annotated(tmp_path, 2, [spec("w0", [0, 1, 0, 1], (0, 4)), spec("x", [0, 1], (0, 2))])
    notes = warnings_of("compile", file, "-o", tmp_path / "theirs.plan")
    assert re.search("'w0'.*a device holds several shards", notes)
    assert layouts_of(tmp_path / "theirs.plan")["x"] == "[8{axis0}, 12]"


@pytest.mark.parametrize(
    ("options", "bad", "message"),
    [
        ({"name": "other"}, spec("x", [0]), "'other', which the model does not define"),
        ({"stages": [-1]}, spec("x", [0]), "pipeline_stage is -1"),
        ({}, spec("w1", [0]), "'w1' names no input or output"),
        ({}, spec("x", [0, 2], (0, 2)), "names device 2"),
        ({}, spec("x", [0, -1], (0, 2)), "names device -1, which is no device group"),
        ({}, spec("x", [-1], groups={-1: []}), "group -1 is empty"),
        ({}, spec("x", [0], (0, 2)), "has 2 shards, but lists 1"),
        ({}, spec("x", [0, 1], (0, 0)), "num_shards 0"),
        ({}, spec("x", [0, 1], (0, 2**62, 2**62)), "more than"),
        ({}, spec("x", [0, 1], (2, 2)), "axis 2 of a tensor of rank 2"),
        ({}, spec("x", [0, 1], (0, 2), (-2, 1)), "axis 0 twice"),
        ({}, spec("x", [0, 1], (0, (6, 2))), "size 8, but its dim_values make 6"),
    ],
)
def test_malformed_annotations(tmp_path, options, bad, message):
    with refuses(f"theirs.onnx: node 'n0': .*{message}"):
        compile_plan(annotated(tmp_path, 2, [bad], **options), tmp_path / "theirs.plan")


def test_the_source_must_be_the_plans_and_stays_as_it_is(tmp_path):
    source, moved, plan = tmp_path / "a" / "m.onnx", tmp_path / "b" / "m.onnx", tmp_path / "m.plan"
    source.parent.mkdir()
    onnx.save(
        chain(source), source, save_as_external_data=True, location="m.data", size_threshold=0
    )
    compile_plan(source, plan, "--mesh", "tp=2", *shard_flags("w0=_,tp"))
    shutil.move(source.parent, moved.parent)

    def refused(message, output, *flags):
        before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
        with refuses(message):
            apcc("export", plan, "--to", "onnx", "-o", output, *flags)
        assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before

    refused("say where it is with --model", tmp_path / "out.onnx")
    refused("would overwrite", moved, "--model", moved)
    refused("would overwrite", moved.with_suffix(".data"), "--model", moved)

    apcc("export", plan, "--to", "onnx", "-o", moved.with_name("out.onnx"), "--model", moved)
    assert sorted(file.name for file in moved.parent.iterdir()) == ["m.data", "m.onnx", "out.onnx"]
    weights = onnx.load(export(plan, "--model", moved)).graph.initializer
    assert weights == onnx.load(moved).graph.initializer

    moved.with_suffix(".data").unlink()
    refused("m.data.* is missing", tmp_path / "out.onnx", "--model", moved)
    chain(moved, ("w0", "other"))
    refused("not the file that the plan was compiled from", tmp_path / "out.onnx", "--model", moved)


def test_a_program_is_refused(tmp_path):
    program, plan = tmp_path / "model.txtpb", tmp_path / "model.plan"
    program.write_text("""
        inputs { name: "x" type: F32 shape: "4" }
        nodes { op: "Relu" inputs: "x" outputs: "y" }
        outputs: "y" """)
    compile_plan(program, plan)
    with pytest.raises(ApccError, match=r"is a Program.*use --to job"):
        export(plan)


def test_external_data_must_be_the_plans(tmp_path):
    source, data, plan = tmp_path / "m.onnx", tmp_path / "m.data", tmp_path / "out" / "m.plan"
    plan.parent.mkdir()
    onnx.save(
        chain(source), source, save_as_external_data=True, location=data.name, size_threshold=0
    )
    compile_plan(source, plan, "--precision", "bf16")
    export(plan)
    with pytest.raises(ApccError, match="would overwrite"):
        apcc("export", plan, "--to", "torch", "-o", data)

    data.write_bytes(data.read_bytes()[:-4] + bytes(4))
    for folder in (tmp_path, plan.parent):
        with refuses(r"m\.data has changed.*'w1'"):
            apcc("export", plan, "--to", "onnx", "-o", folder / "stale.onnx")
        assert not list(folder.glob("stale*"))
