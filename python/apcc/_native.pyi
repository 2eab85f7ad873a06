from collections.abc import Mapping, Sequence

import torch

class TensorInfo:
    name: str
    aliases: list[str]
    layout: str
    trained: bool
    is_result: bool
    is_weight: bool

class Plan:
    tensors: list[TensorInfo]
    notes: list[str]
    job: str
    def estimate(self, cluster: str, /) -> str: ...

class StepResult:
    loss: float | None
    grad_norm: float | None
    lr: float | None
    skipped: bool

class Session:
    notes: list[str]
    steps: int
    seed: int
    def step(self, inputs: Mapping[str, torch.Tensor], /) -> StepResult: ...
    def evaluate(self, inputs: Mapping[str, torch.Tensor], /) -> dict[str, torch.Tensor]: ...
    def read(self, name: str, /) -> torch.Tensor: ...
    def write(self, name: str, values: torch.Tensor, /) -> None: ...
    def set_lr(self, lr: float, /) -> None: ...
    def copy_state_from(self, other: Session, /) -> None: ...
    def save_checkpoint(self, folder: str, /) -> None: ...

def compile(model: str, job: str, flags: Sequence[tuple[str, str]], /) -> Plan: ...
def job_trains(path: str, /) -> bool: ...
def start(
    plan: Plan, seed: int, weights: Sequence[str], resume: str, cuda: bool, threads: int, /
) -> Session: ...
