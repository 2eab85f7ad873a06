"""The rows of a file of runs become plans that do what such a run does."""

from pathlib import Path

import pytest

from benchmarks.process import measure_json
from benchmarks.published import H100_FLOPS, LLAMA_3_405B, read_runs

ROWS = """\
id,source,gpu,nodes,network_gbps_per_node,layers,hidden,heads,ffn,vocab,seq,attention,precision,\
dp,tp,pp,virtual_stages,global_batch,microbatch_size,recompute,sequence_parallel,zero,step_seconds
megatron,arXiv 0,h100,1,800,8,256,8,768,512,128,unfused,f16,1,8,1,1,4,4,full,0,0,1
pipeline,arXiv 0,h100,1,800,8,256,8,768,512,128,unfused,f16,2,2,2,2,16,2,selective,1,0,1
fsdp,other,h100,1,,8,256,8,768,512,128,fused,bf16,8,1,1,1,48,2,full,0,3,1
"""


def compiled(folder: Path, name: str):
    (folder / "runs.csv").write_text(ROWS)
    run = next(run for run in read_runs(folder / "runs.csv") if run.id == name)
    _, estimate = measure_json(run.compile_command(run.write_model(folder), folder / "run.plan"))
    return run, estimate


def received(estimate, kind: str) -> int:
    return sum(c["bytes_received"] for c in estimate["collectives"] if c["kind"] == kind)


@pytest.mark.parametrize("name", ["megatron", "pipeline", "fsdp"])
def test_the_plan_has_the_models_flops(tmp_path, name):
    run, estimate = compiled(tmp_path, name)
    flops = estimate["mfu"] * estimate["step_seconds"] * 8 * H100_FLOPS
    assert flops == pytest.approx(run.global_batch * run.model.matmul_flops(), rel=0.005)


def test_full_recomputation_has_six_all_reduces_in_a_layer(tmp_path):
    _, estimate = compiled(tmp_path, "megatron")
    # The embedding and the head have one each. A ring moves 2 * 7/8 of the bytes.
    activation_bytes = 4 * 128 * 256 * 2
    expected = (6 * 8 + 2) * activation_bytes * 2 * 7 / 8
    assert received(estimate, "all_reduce") == pytest.approx(expected, rel=0.005)


def test_fsdp_gathers_twice_and_reduces_once_for_each_microbatch(tmp_path):
    _, estimate = compiled(tmp_path, "fsdp")
    weights = 8 * 256 * (4 * 256 + 2 * 768) + (512 + 128) * 256
    once = 3 * weights * 2 * 7 / 8
    assert received(estimate, "reduce_scatter") == pytest.approx(once, rel=0.02)
    assert received(estimate, "all_gather") == pytest.approx(2 * once, rel=0.03)


def test_llama_gives_the_embedding_and_the_head_a_stage_each():
    flags = LLAMA_3_405B.layout_flags()
    for place in (
        "model.embed_tokens=0",
        "model.layers.0=1",
        "model.layers.125=126",
        "lm_head=127",
    ):
        assert place in flags
