"""The model and the flags of each published training run, as it was run.

The runs are the rows of a CSV file, with the columns that `read_runs` reads, and Llama 3 405B.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

from benchmarks.models import LLAMA_405B, Model
from tools.reference.program import APCC, shard_flags

GPUS_PER_NODE = 8
H100_FLOPS = 989e12


@dataclass(frozen=True)
class Run:
    """A measured training step. Batches count sequences."""

    id: str
    source: str
    model: Model
    step_seconds: float

    gpu: str
    nodes: int
    network_gbps: float | None
    global_batch: int
    precision: str
    gradient_precision: str | None
    attention: str
    overlap: bool

    dp: int
    tp: int
    pp: int
    virtual_stages: int
    microbatch_size: int
    recompute: str
    sequence_parallel: bool
    zero: int

    def problem_flags(self) -> list[str]:
        """What is trained, how and on what: all that a search has to keep."""
        flags = ["--cluster", f"{self.gpu}:{self.nodes}x{GPUS_PER_NODE}"]
        if self.network_gbps is not None:
            flags += ["--network-gbps", f"{self.network_gbps:g}"]
        flags += ["--dim", f"batch={self.global_batch}", "--optimizer", "adamw", "--clip-norm", "1"]
        flags += ["--precision", self.precision, "--attention", self.attention]
        if self.gradient_precision is not None:
            flags += ["--gradient-precision", self.gradient_precision]
        return flags if self.overlap else [*flags, "--no-overlap"]

    def layout_flags(self) -> list[str]:
        """How the run's authors spread it over the devices."""
        # Llama 3 has the data-parallel axis outermost, and Megatron-LM the pipeline's.
        outer = ("dp", "pp") if self.model.family == "llama" else ("pp", "dp")
        sizes = {axis: getattr(self, axis) for axis in (*outer, "tp")}
        mesh = ",".join(f"{axis}={n}" for axis, n in sizes.items() if n > 1 or axis == "dp")
        flags = ["--mesh", mesh, *shard_flags("x=dp,_", "labels=dp,_")]
        if self.tp > 1:
            flags += shard_flags(*self.model.megatron_shards())
        if self.sequence_parallel:
            flags += ["--sequence-parallel", "tp"]
        flags += ["--zero", str(self.zero), "--recompute", self.recompute]
        flags += ["--microbatches", str(self.global_batch // (self.dp * self.microbatch_size))]
        if self.pp > 1:
            flags += ["--pipeline", "pp", "--virtual-stages", str(self.virtual_stages)]
            flags += ["--schedule", "interleaved" if self.virtual_stages > 1 else "1f1b"]
            flags += [word for place in self._places() for word in ("--stage", place)]
        return flags

    def _places(self) -> list[str]:
        """Equal numbers of layers. In Llama 3, the embedding and the head each count as one."""
        before, layers, after = self.model.modules()
        stages = self.pp * self.virtual_stages
        ends = 1 if self.model.family == "llama" else 0
        places = [(module, 0) for module in before]
        places += [
            (module, (i + ends) * stages // (len(layers) + 2 * ends))
            for i, module in enumerate(layers)
        ]
        places += [(module, stages - 1) for module in after]
        return [f"{module}={stage}" for module, stage in places]

    def write_model(self, folder: Path) -> Path:
        """Returns the file's path."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.id}.pb"
        self.model.write(path)
        return path

    def compile_command(self, model: Path, plan: Path) -> list[str]:
        """Compiles the run as it was run, and prints the estimate as JSON."""
        flags = (*self.problem_flags(), *self.layout_flags())
        return [APCC, "compile", str(model), *flags, "-o", str(plan), "--json"]


# The paper gives 41% MFU. It reduced gradients once a step, in f32, and kept the weights gathered.
LLAMA_3_405B = Run(
    id="llama3-405B",
    source="arXiv 2407.21783",
    model=LLAMA_405B,
    step_seconds=2048 * LLAMA_405B.matmul_flops() / (0.41 * 16384 * H100_FLOPS),
    gpu="h100",
    nodes=2048,
    network_gbps=3200,
    global_batch=2048,
    precision="bf16",
    gradient_precision="f32",
    attention="fused",
    overlap=True,
    dp=128,
    tp=8,
    pp=16,
    virtual_stages=8,
    microbatch_size=1,
    recompute="none",
    sequence_parallel=True,
    zero=1,
)


def _read_run(row: dict[str, str]) -> Run:
    # The others ran MPT under PyTorch's FSDP, without dropout.
    is_megatron = row["source"].startswith("arXiv")
    model = Model(
        "gpt",
        layers=int(row["layers"]),
        width=int(row["hidden"]),
        heads=int(row["heads"]),
        ffn=int(row["ffn"]),
        vocabulary=int(row["vocab"]),
        sequence=int(row["seq"]),
        dropout_percent=10 if is_megatron else 0,
    )
    network = row["network_gbps_per_node"]
    # The later paper counts 18 bytes of state for a parameter, so its gradients have 32 bits.
    has_wide_gradients = row["source"] == "arXiv 2205.05198"
    return Run(
        id=row["id"],
        source=row["source"],
        model=model,
        step_seconds=float(row["step_seconds"]),
        gpu=row["gpu"],
        nodes=int(row["nodes"]),
        network_gbps=float(network) if network else None,
        global_batch=int(row["global_batch"]),
        precision=row["precision"],
        gradient_precision="f32" if has_wide_gradients else row["precision"],
        attention=row["attention"],
        overlap=not is_megatron,
        dp=int(row["dp"]),
        tp=int(row["tp"]),
        pp=int(row["pp"]),
        virtual_stages=int(row["virtual_stages"]),
        microbatch_size=int(row["microbatch_size"]),
        recompute=row["recompute"],
        sequence_parallel=row["sequence_parallel"] == "1",
        zero=int(row["zero"]),
    )


def read_runs(path: Path) -> list[Run]:
    """The file's rows, in order."""
    with path.open(newline="") as file:
        return [_read_run(row) for row in csv.DictReader(file)]
