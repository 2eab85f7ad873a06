"""Hugging Face's language models, small and without dropout, under Megatron's layout."""

from typing import Any

import torch
import transformers

from tools.reference.gpt2 import random_gpt2
from tools.reference.huggingface import returning
from tools.reference.program import GPT2_LAYER_SHARDINGS
from tools.reference.training import Tensors
from tools.reference.zoo.architecture import ROWS, Architecture, perturbed

VOCABULARY = 101
# Long enough that the importer does not fold a batch's masks into constants.
SEQUENCE = 19
LAYERS = 2
PAD = 0
IGNORED = -100

# nn.Linear keeps its weight as [out, in].
LLAMA_SHARDINGS = (
    "*.embed_tokens.weight=tp,_",
    "*.q_proj.weight=tp,_",
    "*.k_proj.weight=tp,_",
    "*.v_proj.weight=tp,_",
    "*.o_proj.weight=_,tp",
    "*.gate_proj.weight=tp,_",
    "*.up_proj.weight=tp,_",
    "*.down_proj.weight=_,tp",
    "lm_head.weight=tp,_",
)


def tokens(sequence: int = SEQUENCE) -> Tensors:
    """Rows ignore different numbers of labels, so a mean of the ranks' means is wrong."""
    ids = torch.randint(PAD + 1, VOCABULARY, (ROWS, sequence))
    ignored = torch.arange(sequence) <= torch.arange(ROWS)[:, None] % 7
    return {"input_ids": ids, "labels": ids.masked_fill(ignored, IGNORED)}


def right_padding(sequence: int = SEQUENCE) -> torch.Tensor:
    """True where a row has ended. Some rows are full."""
    return torch.arange(sequence) >= sequence - torch.arange(ROWS)[:, None] * 3 % 8


def padded_tokens(padding: torch.Tensor) -> Tensors:
    """Tokens as a tokenizer pads them, each with itself as its label."""
    ids = torch.randint(PAD + 1, VOCABULARY, padding.shape)
    return {
        "input_ids": ids.masked_fill(padding, PAD),
        "attention_mask": (~padding).long(),
        "labels": ids.masked_fill(padding, IGNORED),
    }


def gpt2(attention: str = "sdpa", *, dynamo: bool = True) -> Architecture:
    """Its embedding is tied to its head, and its QKV projection is fused."""
    model = random_gpt2(
        n_layer=LAYERS,
        n_head=6,
        n_embd=48,
        n_positions=32,
        vocab_size=VOCABULARY,
        attn_implementation=attention,
    )
    data = tokens()
    return Architecture(
        perturbed(model),
        {"x": data["input_ids"], "labels": data["labels"]},
        "dp=2,tp=3",
        ("*.wte.weight=tp,_", *GPT2_LAYER_SHARDINGS),
        {"dynamo": dynamo},
    )


def _decoder(base: type[Any], data: Tensors, **config: object) -> torch.nn.Module:
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 48,
        "intermediate_size": 56,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 6,
        "num_key_value_heads": 3,
        "head_dim": 8,
    }
    kind = returning("loss", base, *data, use_cache=False)
    model: torch.nn.Module = perturbed(kind(base.config_class(**sizes | config)))
    return model


def llama(attention: str = "sdpa", **export_options: object) -> Architecture:
    """Eight query heads share two key/value heads."""
    data = tokens()
    model = _decoder(
        transformers.LlamaForCausalLM,
        data,
        num_attention_heads=8,
        num_key_value_heads=2,
        attn_implementation=attention,
    )
    return Architecture(model, data, "dp=3,tp=2", LLAMA_SHARDINGS, export_options)


def llama_left_padded() -> Architecture:
    """The last pad of a row attends to nothing, and yet predicts a label that counts."""
    data = padded_tokens(right_padding().flip(1))
    model = _decoder(transformers.LlamaForCausalLM, data, pad_token_id=PAD)
    return Architecture(model, data, "dp=2,tp=3", LLAMA_SHARDINGS)


def llama_packed() -> Architecture:
    """A row holds several documents. Only their positions tell them apart."""
    data = tokens()
    positions = torch.arange(SEQUENCE) % (4 + torch.arange(ROWS)[:, None])
    data |= {"position_ids": positions}
    model = _decoder(transformers.LlamaForCausalLM, data)
    return Architecture(model, data, "dp=2,tp=3", LLAMA_SHARDINGS)


def mistral() -> Architecture:
    """Its attention has a sliding window."""
    data = tokens()
    model = _decoder(transformers.MistralForCausalLM, data, sliding_window=7)
    return Architecture(model, data, "dp=2,tp=3", LLAMA_SHARDINGS)


def mixtral(expert_width: int = 56) -> Architecture:
    """Each token goes to two of five experts."""
    data = tokens()
    model = _decoder(
        transformers.MixtralForCausalLM,
        data,
        intermediate_size=expert_width,
        num_local_experts=5,
        num_experts_per_tok=2,
        experts_implementation="batched_mm",
    )
    return Architecture(model, data, "dp=2,ep=3", ("*.experts.*_proj=ep,_,_",))


def bert() -> Architecture:
    """Masked language modelling on padded rows."""
    data = padded_tokens(right_padding())
    # The pad token occurs where it has a gradient too, so a lost padding_idx shows.
    data["input_ids"][:, 2] = PAD
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=48,
        intermediate_size=80,
        num_hidden_layers=LAYERS,
        num_attention_heads=6,
        max_position_embeddings=32,
        pad_token_id=PAD,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    model = returning("loss", transformers.BertForMaskedLM, *data)(config)
    shardings = (
        "*.word_embeddings.weight=tp,_",
        "*.self.*.weight=tp,_",
        "*.intermediate.dense.weight=tp,_",
        "*.output.dense.weight=_,tp",
    )
    return Architecture(perturbed(model), data, "dp=2,tp=3", shardings)


def t5() -> Architecture:
    """An encoder and a decoder with different lengths, and learned biases on the scores."""
    data = padded_tokens(right_padding())
    data["labels"] = padded_tokens(right_padding(SEQUENCE - 2))["labels"]
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=40,
        d_kv=8,
        d_ff=56,
        num_layers=LAYERS,
        num_heads=6,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=21,
        dropout_rate=0.0,
        decoder_start_token_id=PAD,
        attn_implementation="eager",
    )
    kind = returning("loss", transformers.T5ForConditionalGeneration, *data, use_cache=False)
    shardings = (
        "*.embed_tokens.weight=tp,_",
        *(f"*.{name}.weight=tp,_" for name in ("q", "k", "v", "wi")),
        *(f"*.{name}.weight=_,tp" for name in ("o", "wo", "relative_attention_bias")),
    )
    return Architecture(perturbed(kind(config)), data, "dp=2,tp=3", shardings)
