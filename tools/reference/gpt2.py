"""Hugging Face's GPT-2 as a function from tokens to a loss, and the shardings that suit it."""

import torch
import transformers
from transformers import GPT2Config, GPT2LMHeadModel

from tools.reference.program import GPT2_LAYER_SHARDINGS, shard_flags

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# The batch over dp, and Megatron's split over tp. apcc works out the rest.
SHARD_FLAGS = tuple(shard_flags("x=dp,_", "labels=dp,_", *GPT2_LAYER_SHARDINGS))

_NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}


class Gpt2Loss(GPT2LMHeadModel):  # type: ignore[misc]
    """A subclass, since a wrapper would put a prefix on every parameter's name."""

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The mean loss of predicting each next label. A label of -100 is ignored."""
        # Without a mask, transformers looks for packed sequences by an operator that the
        # TorchScript exporter lacks.
        tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        mask = torch.ones_like(x) if tracing else None
        output = super().forward(input_ids=x, attention_mask=mask, labels=labels, use_cache=False)
        loss: torch.Tensor = output.loss
        return loss


def pretrained_gpt2(name_or_folder: str) -> Gpt2Loss:
    """Loads a checkpoint as float32, without dropout."""
    model: Gpt2Loss = Gpt2Loss.from_pretrained(name_or_folder, dtype=torch.float32, **_NO_DROPOUT)
    return model


def random_gpt2(**config: int | str) -> Gpt2Loss:
    """Builds a model from `GPT2Config`'s arguments, without dropout, the same on every call."""
    torch.manual_seed(0)
    model = Gpt2Loss(GPT2Config(**_NO_DROPOUT, **config))
    model.eval()
    return model
