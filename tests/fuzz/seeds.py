"""Writes valid inputs, from which the fuzzers start."""

import json
import shlex
import shutil
import struct
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save

from tests.fuzz import onnx_seeds
from tools import compatibility_models
from tools.reference.cli import ApccError, apcc, compile_plan

_MODEL = Path("tests/fuzz/model.txtpb")
_RELEASED = Path("tests/compatibility/v1")

_JOBS = [
    "--keep-output mixed --attention unfused --no-fusion --init *.up=normal(0,1)",
    "--mesh dp=2,tp=3 --shard ids=dp,_ --shard *.up=_,tp --shard table=tp,_ --optimizer sgd"
    " --sequence-parallel tp --bucket-size 64B --no-evaluation",
    "--mesh dp=3 --shard ids=dp,_ --optimizer adamw --zero 3 --prefetch 2 --precision bf16"
    " --clip-norm 1 --lr-schedule cosine --warmup-steps 2 --total-steps 9 --lr-for h.*=0.1",
    "--mesh dp=4 --shard ids=dp,_ --optimizer momentum --zero 1 --zero-group 2 --precision f16"
    " --freeze table --recompute full --cluster a100:2x2 --memory 1GiB --no-evaluation",
    "--mesh pp=2,dp=2 --shard ids=dp,_ --pipeline pp --microbatches 2 --schedule zero-bubble"
    " --optimizer adam --stage h.1=1 --no-evaluation",
    "--mesh cp=2 --shard ids=_,cp --optimizer none --microbatches 3 --recompute auto",
]
# Sections that no flag can give.
_WRITTEN_JOBS = [
    """dims { key: "batch" value: 4 } optimizer { kind: SGD } microbatches { count: 2 }
    meshes { name: "a" axes { name: "x" size: 2 } ranks: [1, 0] }
    meshes { name: "b" axes { name: "y" size: 3 } first_rank: 2 }
    modules { pattern: "h.1" mesh: "b" }
    pipeline { table: ["F0 F1 B0 B1", "F0 B0 F1 W0 B1 W1"] }""",
    """dims { key: "batch" value: 4 } meshes { axes { name: "x" size: 4 } } memory_bytes: "1 GiB"
    ops { pattern: "wide" operands: ["x,_,_", "_,_"] results: "_,_,2*3{x}" } # A comment.""",
]
# Those of ONNX's cases whose plans have kernels that no other seed has.
_KERNELS = ["*conv*", "*pool*", "top_k", "cumsum*", "scatter*", "gather*", "resize*", "argmax*"]
_TEXTS = [
    "spec dp,3*48{tp}",
    "spec dp+tp(2@2),?",
    "sharding [12{dp}*14, 3*48{tp(2@2)}] sum{tp(2@1)}",
    "size 1.5 GiB",
    "preset h100:4x8",
    "einsum ij, ...jk -> ...ik",
    "glob h.*.weight h.10.fc.weight",
    "message " + "".join(f"{chr(len(word))}{chr(0) * 7}{word}" for word in ("a", "1", "2", "b")),
]
_CUSTOM_OP = """
inputs { name: "x" type: F32 shape: ["batch", "4"] }
parameters { name: "w" type: F32 shape: 4 source { fill: 1 } aliases: "v" }
parameters { name: "sum" type: F32 shape: 4 source { fill: 0 } buffer: true next: "more" }
custom_ops { name: "Scale" equation: "bd,d->bd" whole: "d" flops: 1 gradients: ["Back", ""] }
custom_ops { name: "Back" equation: "bd,d,bd->bd" }
nodes { op: "Scale" inputs: ["x", "w"] outputs: "y" }
nodes { op: "Add" inputs: ["sum", "w"] outputs: "more" }
outputs: "y"
"""


def _copy(pattern: str, folder: Path) -> None:
    for path in _RELEASED.glob(pattern):
        shutil.copy(path, folder)


def _write_programs(folder: Path) -> None:
    _copy("*.program.*", folder)
    shutil.copy(_MODEL, folder)
    shutil.copy("tests/e2e/two_meshes.textproto", folder)
    (folder / "custom").write_text(_CUSTOM_OP, encoding="utf-16")
    torch.manual_seed(0)
    (folder / "medley").write_text(json.dumps(compatibility_models.Medley().program()))


def _write_jobs_and_plans(root: Path) -> None:
    _copy("*.job.*", root / "job")
    _copy("*.plan", root / "plan")
    _copy("*.plan.*", root / "plan")
    for number, job in enumerate(_WRITTEN_JOBS):
        (root / f"job/written{number}").write_text(job)
    for number, line in enumerate(_JOBS):
        plan = root / f"plan/{number}"
        compile_plan(_MODEL, plan, "--dim", "batch=6", *shlex.split(line))
        apcc("export", plan, "--to", "job", "-o", root / f"job/{number}")
        flags = " ".join(shlex.split(line)).replace(" --", "\n--")
        (root / f"text/flags{number}").write_text(flags)
    for pattern in _KERNELS:
        for model in sorted((root / "onnx").glob(f"test_{pattern}.onnx"))[:4]:
            try:
                compile_plan(model, root / f"plan/{model.stem}")
            except ApccError as refusal:
                if refusal.status != 2:
                    raise


def _write_tensors(folder: Path) -> None:
    data = {"x": torch.ones(5, 3), "ids": torch.arange(5).int(), "mask": torch.ones(5).bool()}
    weights = {"w": torch.ones(2, 2).half(), "tied": torch.ones(2, 2)}
    for name, tensors in {"data": data | {"rate": torch.ones(2)}, "weights": weights}.items():
        file = save(tensors, {"format": "pt"})
        end = 8 + struct.unpack_from("<Q", file)[0]
        (folder / name).write_bytes(file[8:end] + b"\n" + file[end:])
    index = {"metadata": {"total_size": 16}, "weight_map": {"w": "shard"}}
    (folder / "index").write_text(json.dumps(index))


def write(root: Path) -> None:
    """Into a folder of `root` for each fuzzer, which must exist."""
    with tempfile.TemporaryDirectory() as scratch:
        onnx_seeds.write(root / "onnx", Path(scratch))
    _write_programs(root / "program")
    _write_jobs_and_plans(root)
    _write_tensors(root / "tensors")
    _copy("*.cluster.*", root / "cluster")
    _copy("mlp.checkpoint/*.json", root / "checkpoint")
    for number, text in enumerate(_TEXTS):
        (root / f"text/{number}").write_text(text)
