"""Writes tiny files of every format with this apcc, and the losses that PyTorch gives for them.

    tools/python.sh tools/write_compatibility_files.py tests/compatibility/v2

Run it once for a release that changes a format. The files of earlier releases never change.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

from tools.compatibility_models import BATCH, Medley, Message, Mlp, Model, Table
from tools.reference.cli import apcc, compile_plan, run_plan
from tools.reference.program import shard_flags
from tools.reference.training import Optimizer, train

ROOT = Path(__file__).resolve().parents[1]
STEPS, SAVED_STEPS = 5, 2
ADAMW, MOMENTUM, SGD = Optimizer("adamw", 0.02), Optimizer("momentum", 0.1), Optimizer("sgd", 0.5)


def as_text(message: Message) -> str:
    """A text proto. A string in capitals is a value of an enum."""
    fields = []
    for name, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                fields.append(f"{name} {{ {as_text(value)} }}")
            else:
                is_enum = isinstance(value, str) and value.isupper()
                fields.append(f"{name}: {value if is_enum else json.dumps(value)}")
    return " ".join(fields)


def as_binary(kind: str, message: Message) -> bytes:
    """Encodes with protoc, since apcc writes no Program."""
    environment = subprocess.check_output([ROOT / "tools/env.sh", "build"], text=True).strip()
    command = [f"{environment}/bin/protoc", f"--encode=apcc.proto.{kind}"]
    return subprocess.check_output(
        [*command, f"proto/{kind.lower()}.proto"], input=as_text(message).encode(), cwd=ROOT
    )


def write_json(path: Path, message: Message) -> None:
    """Without spaces, which would be most of a plan."""
    path.write_text(json.dumps(message, separators=(",", ":")) + "\n")


def write_forms(stem: Path, kind: str, message: Message) -> list[str]:
    """Writes all three encodings, and gives the files' names."""
    binary, text, as_json = (Path(f"{stem}.{suffix}") for suffix in ("binpb", "txtpb", "json"))
    binary.write_bytes(as_binary(kind, message))
    text.write_text(as_text(message) + "\n")
    write_json(as_json, message)
    return [binary.name, text.name, as_json.name]


def write_plan(program: Path, plan: Path, *flags: str | Path) -> str:
    """Compiles, takes out the paths of this machine, and gives the plan's name."""
    compile_plan(program, plan, *flags)
    written, folder = plan.read_bytes(), f"{program.parent}/".encode()
    if plan.suffix == ".json":
        message = json.loads(written.replace(folder, b""))
        del message["model_file"]
        write_json(plan, message)
    elif plan.suffix == ".txtpb":
        written = re.sub(rb"(?ms)^model_file \{.*?^\}\n", b"", written).replace(folder, b"")
        plan.write_bytes(re.sub(rb"\n +", b" ", written))
    else:
        # `model_file`, whose tag is these two bytes, comes just before the version's two.
        start = written.rindex(b"\x8a\x01", 0, written.rindex(folder))
        plan.write_bytes(written[:start] + written[-2:])
    apcc("verify", plan)
    return plan.name


def finish_case(folder: Path, model: Model, optimizer: Optimizer, **files: list[str]) -> Message:
    """Adds data, a checkpoint of the first plan, and PyTorch's losses."""
    name = type(model).__name__.lower()
    data, checkpoint = folder / f"{name}.safetensors", folder / f"{name}.checkpoint"
    save_file(model.data, data)
    run_plan(folder / files["plans"][0], data, SAVED_STEPS, "--save", checkpoint)
    return {
        **files,
        "data": data.name,
        "checkpoint": checkpoint.name,
        "saved_steps": SAVED_STEPS,
        "losses": train(model, model.data, BATCH, optimizer, STEPS).losses,
    }


def write_mlp(folder: Path) -> Message:
    """Programs, jobs and clusters in each encoding, and a pipeline with its evaluation."""
    model, scratch = Mlp(), folder / "scratch.json"
    programs = write_forms(folder / "mlp.program", "Program", model.program())
    flags = ("--dim", f"batch={BATCH}", "--mesh", "pp=2,dp=2", "--pipeline", "pp")
    more = ("--microbatches", "2", *shard_flags("x=dp,_", "target=dp,_"), *ADAMW.flags())
    job = (*flags, *more, "--cluster", "h100:2x2")
    compile_plan(folder / programs[0], scratch, *job)
    compiled = json.loads(scratch.read_text())
    scratch.unlink()
    dims = [{"key": key, "value": value} for key, value in compiled["job"]["dims"].items()]
    jobs = write_forms(folder / "mlp.job", "Job", compiled["job"] | {"dims": dims})
    # Only JSON spells a map as an object.
    write_json(folder / jobs[-1], compiled["job"])
    clusters = write_forms(folder / "mlp.cluster", "Cluster", compiled["cluster"])
    plans = [write_plan(folder / programs[0], folder / "mlp.plan", *job)]
    return finish_case(
        folder, model, ADAMW, programs=programs, jobs=jobs, clusters=clusters, plans=plans
    )


def write_medley(folder: Path) -> Message:
    """Most kinds of instruction, under ZeRO 3."""
    model, program = Medley(), folder / "scratch.json"
    write_json(program, model.program())
    job = ("--dim", f"batch={BATCH}", "--mesh", "dp=2", "--zero", "3", "--no-evaluation")
    shards = shard_flags("ids=dp,_", "target=dp,_,_,_")
    plans = [write_plan(program, folder / "medley.plan", *job, *shards, *MOMENTUM.flags())]
    program.unlink()
    return finish_case(folder, model, MOMENTUM, plans=plans)


def write_table(folder: Path) -> Message:
    """Plans as JSON and text, whose weights lie beside them and have a fingerprint."""
    model, program = Table(), folder / "scratch.json"
    (folder / "table.weights").write_bytes(model.w.detach().numpy().tobytes())
    message = model.program()
    message["parameters"][0]["source"] = {"file": {"path": "table.weights"}}
    write_json(program, message)
    job = ("--dim", f"batch={BATCH}", "--no-evaluation", *SGD.flags())
    plans = [write_plan(program, folder / f"table.plan.{end}", *job) for end in ("json", "txtpb")]
    program.unlink()
    return finish_case(folder, model, SGD, plans=plans)


def main() -> None:
    """Writes the folder whole or not at all."""
    parser = argparse.ArgumentParser(description="Writes compatibility files with this apcc.")
    parser.add_argument("folder", type=Path, help="a new one, such as tests/compatibility/v2")
    target: Path = parser.parse_args().folder
    if target.exists():
        sys.exit(f"{target} exists, and the files of a release never change; name a new folder.")

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / "files"
        folder.mkdir()
        cases = [write(folder) for write in (write_mlp, write_medley, write_table)]
        (folder / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
        for file in folder.rglob("*"):
            if file.is_file() and str(folder).encode() in file.read_bytes():
                sys.exit(f"{file.name} holds a path of this machine.")
        shutil.copytree(folder, target)


if __name__ == "__main__":
    main()
