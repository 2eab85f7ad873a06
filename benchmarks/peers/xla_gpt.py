"""Has XLA compile a training step of GPT-3 175B in Megatron's layout. It runs in JAX's Python."""

from typing import Any

import jax
from jax import numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as Spec

LAYERS, WIDTH, HEADS, VOCABULARY, SEQUENCE, BATCH = 96, 12288, 96, 51200, 2048, 8

jax.config.update("jax_num_cpu_devices", 64)
MESH = jax.make_mesh((8, 8), ("dp", "tp"), (AxisType.Auto, AxisType.Auto))


def _tensor(shape: tuple[int, ...], *axes: str | None, dtype: Any = jnp.float32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(MESH, Spec(*axes)))


def _parameters() -> Any:
    norm = (_tensor((WIDTH,)), _tensor((WIDTH,)))
    layer = {
        "norms": (norm, norm),
        # By heads, which a flat matrix of all three could not say.
        "qkv": (_tensor((WIDTH, 3, WIDTH), None, None, "tp"), _tensor((3, WIDTH), None, "tp")),
        "out": (_tensor((WIDTH, WIDTH), "tp"), _tensor((WIDTH,))),
        "up": (_tensor((WIDTH, 4 * WIDTH), None, "tp"), _tensor((4 * WIDTH,), "tp")),
        "down": (_tensor((4 * WIDTH, WIDTH), "tp"), _tensor((WIDTH,))),
    }
    tables = (_tensor((VOCABULARY, WIDTH), "tp"), _tensor((SEQUENCE, WIDTH)))
    return {"tables": tables, "layers": [layer] * LAYERS, "norm": norm}


def _norm(x: Any, weights: Any) -> Any:
    centered = x - x.mean(-1, keepdims=True)
    variance = (centered * centered).mean(-1, keepdims=True)
    return centered * jax.lax.rsqrt(variance + 1e-5) * weights[0] + weights[1]


def _linear(x: Any, weights: Any) -> Any:
    return jnp.tensordot(x, weights[0], 1) + weights[1]


def _layer(x: Any, weights: Any) -> Any:
    qkv = _linear(_norm(x, weights["norms"][0]), weights["qkv"])
    q, k, v = (qkv[:, :, i].reshape(BATCH, SEQUENCE, HEADS, -1) for i in range(3))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (WIDTH // HEADS) ** -0.5
    shares = jax.nn.softmax(jnp.where(jnp.tri(SEQUENCE, dtype=bool), scores, -1e30))
    x += _linear(jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape), weights["out"])
    wide = jax.nn.gelu(_linear(_norm(x, weights["norms"][1]), weights["up"]))
    return x + _linear(wide, weights["down"])


def _loss(weights: Any, tokens: Any, labels: Any) -> Any:
    words, positions = weights["tables"]
    x = words[tokens] + positions
    for layer in weights["layers"]:
        x = _layer(x, layer)
    logarithms = jax.nn.log_softmax(_norm(x, weights["norm"]) @ words.T)
    return -jnp.take_along_axis(logarithms, labels[..., None], -1).mean()


def _adamw_step(weights: Any, first: Any, second: Any, count: Any, *batch: Any) -> Any:
    loss, gradients = jax.value_and_grad(_loss)(weights, *batch)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradients)
    rate, correction = 1e-3 / (1 - 0.9**count), 1 - 0.999**count

    def updated(w: Any, m: Any, v: Any) -> Any:
        return w * (1 - 1e-5) - rate * m / (jnp.sqrt(v / correction) + 1e-8)

    return loss, jax.tree.map(updated, weights, first, second), first, second


if __name__ == "__main__":
    state, rows = _parameters(), _tensor((BATCH, SEQUENCE), "dp", dtype=jnp.int32)
    jax.jit(_adamw_step).lower(state, state, state, _tensor(()), rows, rows).compile()
