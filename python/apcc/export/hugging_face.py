"""Builds a Hugging Face text model, and an example batch for it."""

from pathlib import Path
from typing import Any

import torch
import transformers

from apcc.errors import ExportError
from apcc.export.weightless import parameters_on_meta

# By the end of a class's name.
_LABEL_PER_TOKEN = ("ForCausalLM", "ForConditionalGeneration", "ForMaskedLM", "LMHeadModel")
_CLASS_PER_TOKEN = "ForTokenClassification"
_CLASS_PER_SEQUENCE = "ForSequenceClassification"
_HEADS = (*_LABEL_PER_TOKEN, _CLASS_PER_TOKEN, _CLASS_PER_SEQUENCE)

_BATCH, _SEQUENCE = 2, 7


def load(
    name_or_folder: str, class_name: str | None, *, attention: str | None, weights: bool
) -> torch.nn.Module:
    """The model in float32 and in eval mode. Without `weights`, only its configuration is read."""
    transformers.logging.disable_progress_bar()
    if name_or_folder.startswith(("/", ".")) and not Path(name_or_folder).is_dir():
        raise ExportError(f"{name_or_folder} is not a folder")
    config = transformers.AutoConfig.from_pretrained(name_or_folder, trust_remote_code=False)
    class_name = class_name or next(iter(config.architectures or ()), None)
    if not class_name or not class_name.endswith(_HEADS) or not hasattr(transformers, class_name):
        raise ExportError(
            f"the model's class is {class_name or 'not stated'}; with --class, name one in "
            f"transformers that ends in {', '.join(_HEADS)}, or call apcc.export from Python"
        )
    model_class = getattr(transformers, class_name)
    if not isinstance(config, model_class.config_class):
        raise ExportError(f"{class_name} is not a class for a {config.model_type} model")
    options = {"dtype": torch.float32, "attn_implementation": attention}
    model: torch.nn.Module
    if weights:
        model = model_class.from_pretrained(name_or_folder, config=config, **options)
    else:
        with parameters_on_meta():
            model = model_class._from_config(config, **options)
    return model.eval()


def example(model: Any, *, attention_mask: bool) -> dict[str, torch.Tensor]:
    """A small random batch, whose dimensions are (batch, sequence)."""
    if model.main_input_name != "input_ids":
        raise ExportError(
            f"the model takes {model.main_input_name}, not tokens; call apcc.export from Python"
        )
    generator = torch.Generator().manual_seed(0)
    vocabulary = model.config.get_text_config().vocab_size
    batch = {"input_ids": torch.randint(vocabulary, (_BATCH, _SEQUENCE), generator=generator)}
    if attention_mask:
        batch["attention_mask"] = torch.ones(_BATCH, _SEQUENCE, dtype=torch.int64)
        batch["attention_mask"][0, -2:] = 0

    head = type(model).__name__
    if head.endswith(_LABEL_PER_TOKEN):
        return batch | {"labels": batch["input_ids"]}
    classes = model.config.num_labels
    if head.endswith(_CLASS_PER_TOKEN):
        labels = torch.randint(classes, (_BATCH, _SEQUENCE), generator=generator)
    elif model.config.problem_type == "multi_label_classification":
        raise ExportError("for several labels to a sequence, call apcc.export from Python")
    elif classes == 1:
        labels = torch.rand(_BATCH, generator=generator)
    else:
        labels = torch.randint(classes, (_BATCH,), generator=generator)
    return batch | {"labels": labels}
