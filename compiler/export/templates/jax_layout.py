"""A layout for JAX, as `apcc export --to jax` writes it.

With dictionaries of whole arrays, keyed by the model's own names:

    meshes = make_meshes()
    parameters = place_all(parameters, meshes)
    loss = jax.jit(model)(parameters, place_all(batch, meshes))

OMISSIONS lists what the plan does and this file does not.
"""

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# A tensor has a row for each mesh that holds it. "plan" is the layout as apcc writes it. "exact" is
# present where "spec" gives devices other elements than the plan does. "stored" is ZeRO's layout
# between steps.
# BEGIN TABLES
MESHES, PARAMETERS, BUFFERS, INPUTS, OUTPUTS, PIPELINE = [], [], [], [], [], None
# END TABLES

_ROWS: dict[str, list[dict]] = {}
for _row in PARAMETERS + BUFFERS + INPUTS + OUTPUTS:
    for _name in (_row["name"], *_row.get("aliases", ())):
        _ROWS.setdefault(_name, []).append(_row)


def make_meshes(devices: list[jax.Device] | None = None) -> dict[str, Mesh]:
    """All meshes, by name. Rank r is `devices[r]`. Default: jax.devices()."""
    devices = jax.devices() if devices is None else devices
    needed = 1 + max(max(row["ranks"]) for row in MESHES)
    if len(devices) < needed:
        raise ValueError(f"the plan needs {needed} devices, but there are {len(devices)}")
    meshes = {}
    for row in MESHES:
        grid = [devices[rank] for rank in row["ranks"]]
        for size in reversed(list(row["axes"].values())[1:]):
            grid = [grid[start : start + size] for start in range(0, len(grid), size)]
        meshes[row["name"]] = Mesh(grid, tuple(row["axes"]))
    return meshes


def partition_spec(
    name: str, mesh: str | None = None, *, stored: bool = False, exact: bool = False
) -> PartitionSpec:
    """A tensor's PartitionSpec.

    Args:
        name: the model's name for it, or any alias.
        mesh: for a tensor that several meshes hold. Default: the first.
        stored: ZeRO's layout, in place of the one that ops read.
        exact: the plan's very shards, which may need the tensor reshaped as `place` does.
    """
    spec = _layout_of(name, mesh, stored, exact)["spec"]
    return PartitionSpec(*(tuple(entry) if isinstance(entry, list) else entry for entry in spec))


def sharding(
    name: str, meshes: dict[str, Mesh], mesh: str | None = None, **options: bool
) -> NamedSharding:
    """For jit's `in_shardings`, `out_shardings` and so on. The options are `partition_spec`'s."""
    spec = partition_spec(name, mesh, **options)
    return NamedSharding(meshes[mesh or _row_of(name, mesh)["mesh"]], spec)


def place(
    name: str,
    array: jax.typing.ArrayLike,
    meshes: dict[str, Mesh],
    mesh: str | None = None,
    *,
    stored: bool = False,
    exact: bool = False,
) -> jax.Array:
    """Puts a whole tensor, or a whole micro-batch, on its devices.

    With `exact`, a dimension that is split by an inner factor becomes a dimension for each factor.
    """
    row = _row_of(name, mesh)
    shape = list(jax.numpy.shape(array))
    # A batch may have any size, but a weight of another shape is transposed, or another model's.
    is_data = row in INPUTS or row in OUTPUTS
    if len(shape) != len(row["shape"]) or (shape != row["shape"] and not is_data):
        raise ValueError(f"{name!r} is {shape}, but {row['shape']} in the plan")
    layout = _layout_of(name, mesh, stored, exact)
    if layout is not row and "shape" in layout:
        array = array.reshape(layout["shape"])
    return jax.device_put(array, sharding(name, meshes, mesh, stored=stored, exact=exact))


def place_all(
    arrays: dict[str, jax.typing.ArrayLike],
    meshes: dict[str, Mesh],
    mesh: str | None = None,
    **options: bool,
) -> dict[str, jax.Array]:
    """`place` for each entry."""
    return {name: place(name, array, meshes, mesh, **options) for name, array in arrays.items()}


def _row_of(name: str, mesh: str | None) -> dict:
    if name not in _ROWS:
        raise KeyError(f"the plan has no tensor {name!r}")
    for row in _ROWS[name]:
        if mesh in (None, row["mesh"]):
            return row
    # All stages have the same axes, so another may hold a copy.
    if PIPELINE and mesh in PIPELINE["stages"]:
        return _ROWS[name][0]
    raise KeyError(f"the plan does not put {name!r} on the mesh {mesh!r}")


def _layout_of(name: str, mesh: str | None, stored: bool, exact: bool) -> dict:
    layout = _row_of(name, mesh)
    if stored:
        layout = layout.get("stored", layout)
    if not exact or "exact" not in layout:
        return layout
    if layout["exact"] is None:
        raise ValueError(f"JAX cannot express the layout {layout['plan']} of {name!r}")
    return layout["exact"]
