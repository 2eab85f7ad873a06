"""Small models of the common architectures, each with data and an expert's layout."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import torch

from tools.reference.zoo import handwritten, language, vision
from tools.reference.zoo.architecture import Architecture

ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    "gpt2": language.gpt2,
    "llama": language.llama,
    "llama_left_padded": language.llama_left_padded,
    "llama_packed": language.llama_packed,
    "bert": language.bert,
    "vit": vision.vit,
    "t5": language.t5,
    "mixtral": language.mixtral,
    "resnet": vision.resnet,
    "unet": vision.unet,
    "recommender": handwritten.recommender,
    "lenet": vision.lenet,
}

# These add nothing but another way to spell attention.
ATTENTION_SPELLINGS: dict[str, Callable[[], Architecture]] = {
    "llama_eager": partial(language.llama, "eager"),
    "llama_opset23": partial(language.llama, opset=23),
    "mistral": language.mistral,
    "nanogpt": handwritten.nanogpt,
    "encoder_layer": handwritten.encoder_layer,
    "gpt2_old_exporter": partial(language.gpt2, dynamo=False),
}

MODELS = ARCHITECTURES | ATTENTION_SPELLINGS


def build(name: str) -> Architecture:
    """The same weights and data on every call. With this seed no ReLU or top-k is a near tie."""
    torch.manual_seed(1)
    return MODELS[name]()


@cache
def expert_flags(name: str, mesh: str | None = None) -> tuple[str, ...]:
    """The flags of `apcc compile` for an expert's layout of the model.

    On another `mesh`, which has dp, what the expert splits besides goes over tp or stays whole.
    """
    built = build(name)
    if mesh is not None:
        shardings = tuple(text.replace("rows", "tp") for text in built.shardings if "tp" in mesh)
        built = replace(built, mesh=mesh, shardings=shardings)
    return tuple(built.expert_flags())
