"""A layout for PyTorch's DTensor, as `apcc export --to torch` writes it.

On every rank, after torch.distributed.init_process_group():

    meshes = make_meshes("cuda")
    distribute_module(model, meshes)
    with AsOneDevice():
        loss = model(**distribute_inputs(batch, meshes))
        loss.backward()

OMISSIONS lists what the plan does and this file does not.
"""

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import implicit_replication
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

# A tensor has a row for each mesh that holds it, with a placement for each axis of that mesh.
# "plan" is the layout as apcc writes it. "exact" is present where "placements" gives ranks other
# elements than the plan does. "stored" is ZeRO's layout between steps.
# BEGIN TABLES
MESHES, PARAMETERS, BUFFERS, INPUTS, OUTPUTS, PIPELINE = [], [], [], [], [], None
# END TABLES

_ROWS: dict[str, list[dict]] = {}
for _row in PARAMETERS + BUFFERS + INPUTS + OUTPUTS:
    for _name in (_row["name"], *_row.get("aliases", ())):
        _ROWS.setdefault(_name, []).append(_row)

# DTensor lacks rules for most of these.
_LOSSES = {
    function
    for name, function in vars(functional).items()
    if name.endswith("_loss") or name.startswith(("binary_cross_entropy", "kl_div"))
} - {functional.nll_loss}
# These would read a rank's own part, or refuse.
_READERS = {
    getattr(torch.Tensor, name) for name in ("item", "tolist", "__bool__", "__float__", "__int__")
}


def make_meshes(device_type: str) -> dict[str, DeviceMesh]:
    """All meshes, by name. Every rank must call this."""
    return {row["name"]: _make_mesh(row, device_type) for row in MESHES}


def placements(
    name: str, mesh: str | None = None, *, stored: bool = False, exact: bool = False
) -> list[Placement]:
    """A tensor's placements.

    Args:
        name: the model's name for it, or any alias.
        mesh: for a tensor that several meshes hold. Default: the first.
        stored: ZeRO's layout, in place of the one that ops read.
        exact: the plan's very shards, even if DTensor's operators cannot compute with them.
    """
    layout = _row_of(name, mesh)
    if stored:
        layout = layout.get("stored", layout)
    entries = layout.get("exact", layout["placements"]) if exact else layout["placements"]
    if entries is None:
        raise ValueError(f"DTensor cannot express the layout {layout['plan']} of {name!r}")
    return [_placement(*entry) for entry in entries]


def distribute(
    name: str,
    tensor: torch.Tensor,
    meshes: dict[str, DeviceMesh],
    mesh: str | None = None,
    **options: bool,
) -> DTensor:
    """Cuts the whole tensor that the mesh's first rank gives. The options are `placements`'."""
    row = _row_of(name, mesh)
    if tensor.ndim != len(row["shape"]):
        raise ValueError(f"{name!r} is {list(tensor.shape)}, but {row['shape']} in the plan")
    return distribute_tensor(tensor, meshes[mesh or row["mesh"]], placements(name, mesh, **options))


def distribute_inputs(
    inputs: dict[str, torch.Tensor], meshes: dict[str, DeviceMesh], mesh: str | None = None
) -> dict[str, torch.Tensor]:
    """Cuts a whole batch, or a whole micro-batch. An input that the plan lacks is an error."""
    return {name: distribute(name, tensor, meshes, mesh) for name, tensor in inputs.items()}


def distribute_module(
    module: torch.nn.Module, meshes: dict[str, DeviceMesh], mesh: str | None = None
) -> torch.nn.Module:
    """Makes parameters and buffers DTensors, in place. Tied ones stay tied.

    With `mesh`, the module is that stage's part of the model. Make the optimizer afterwards.
    """
    tied: dict[torch.Tensor, list[str]] = {}
    for named in (module.named_parameters, module.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            tied.setdefault(tensor, []).append(name)
    _check_against_plan(tied, is_whole_model=mesh is None)

    for tensor, names in tied.items():
        known = next((name for name in names if name in _ROWS), None)
        if known is None:
            # The plan does not read it, or has made it a constant.
            value = distribute_tensor(tensor.detach(), meshes[mesh or MESHES[0]["name"]])
        else:
            value = distribute(known, tensor.detach(), meshes, mesh, stored=True)
        if isinstance(tensor, torch.nn.Parameter):
            value = torch.nn.Parameter(value, tensor.requires_grad)
        for name in names:
            path, _, attribute = name.rpartition(".")
            owner = module.get_submodule(path)
            setattr(owner, attribute, value)
            if known is not None and "stored" in _row_of(known, mesh):
                _gather_on_read(owner, attribute, placements(known, mesh))
    return module


class AsOneDevice(torch.overrides.TorchFunctionMode):
    """Within this, a model that was written for one device computes the same on DTensors.

    Tensors that it makes itself count as replicated, and calls that DTensor gets wrong or lacks
    are spelled another way. A single number, such as the loss, is whole on every rank.
    """

    def __enter__(self) -> "AsOneDevice":
        self._replication = implicit_replication()
        self._replication.__enter__()
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._replication.__exit__(*error)

    def __torch_function__(
        self, func: object, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        """PyTorch calls this in place of each function."""
        kwargs = kwargs or {}
        result = _call(func, args, kwargs)
        # What an attribute or an in-place call gives must stay the same object.
        if (
            not isinstance(result, DTensor)
            or result.numel() != 1
            or not any(one.is_partial() for one in result.placements)
            or getattr(func, "__name__", "") == "__get__"
            or any(result is one for one in (*args, *kwargs.values()))
        ):
            return result
        # Outside this context too, item() reads only the rank's own term of a sum.
        return result.redistribute(placements=[Replicate()] * result.device_mesh.ndim)


def split_spec() -> dict[str, object]:
    """The stage cuts, for torch.distributed.pipelining.pipeline()."""
    from torch.distributed.pipelining import SplitPoint

    cuts = PIPELINE["cuts"] if PIPELINE else []
    if None in cuts:
        raise ValueError(f"stage {cuts.index(None) + 1} begins with no module; cut it by hand")
    return dict.fromkeys(cuts, SplitPoint.BEGINNING)


def pipeline_group(device_type: str) -> torch.distributed.ProcessGroup:
    """This rank and its peers in the other stages. Every rank must call this."""
    if not PIPELINE:
        raise ValueError("the plan has no pipeline axis")
    return _make_mesh(PIPELINE["mesh"], device_type).get_group(PIPELINE["axis"])


def _make_mesh(row: dict, device_type: str) -> DeviceMesh:
    ranks = torch.tensor(row["ranks"], device="cpu").view(*row["axes"].values())
    return DeviceMesh(device_type, ranks, mesh_dim_names=tuple(row["axes"]))


def _placement(kind: str, dim: int = 0, split_factor: int = 1) -> Placement:
    if kind == "_StridedShard":
        from torch.distributed.tensor.placement_types import _StridedShard

        return _StridedShard(dim, split_factor=split_factor)
    return Shard(dim) if kind == "Shard" else Replicate()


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


def _check_against_plan(tied: dict[torch.Tensor, list[str]], is_whole_model: bool) -> None:
    shapes = {name: list(tensor.shape) for tensor, names in tied.items() for name in names}
    for row in PARAMETERS:
        found = [shapes[name] for name in (row["name"], *row.get("aliases", ())) if name in shapes]
        if not found and is_whole_model:
            raise KeyError(f"the module lacks the plan's parameter {row['name']!r}")
        if found and found[0] != row["shape"]:
            raise ValueError(f"{row['name']!r} is {found[0]}, but {row['shape']} in the plan")


def _call(func: object, args: tuple, kwargs: dict) -> object:
    operands = [one for one in (*args, *kwargs.values()) if isinstance(one, DTensor)]
    if operands and func in _LOSSES:
        return _on_whole_operands(func, args, kwargs, operands[0].device_mesh)
    if not args or not isinstance(args[0], DTensor):
        return func(*args, **kwargs)
    if func in _READERS:
        return func(args[0].full_tensor(), *args[1:], **kwargs)
    if func in (functional.cross_entropy, functional.nll_loss):
        return _label_loss(func, *args, **kwargs)
    if func is functional.scaled_dot_product_attention and args[0].device.type == "cpu":
        return _cpu_attention(*args, **kwargs)
    if func is functional.pad and args[0].device_mesh.ndim > 1:
        # DTensor's rule for it knows only meshes of one axis.
        return _on_whole_operands(func, args, kwargs, args[0].device_mesh)
    return func(*args, **kwargs)


def _on_whole_operands(func: object, args: tuple, kwargs: dict, mesh: DeviceMesh) -> DTensor:
    def whole(one: object) -> object:
        return one.full_tensor() if isinstance(one, DTensor) else one

    result = func(*map(whole, args), **{name: whole(one) for name, one in kwargs.items()})
    return DTensor.from_local(result, mesh)


def _label_loss(loss: object, scores: DTensor, labels: torch.Tensor, **options: object) -> DTensor:
    """DTensor's mean is that of the ranks' means, which is wrong if they count unequal labels."""
    if options["reduction"] != "mean" or labels.is_floating_point():
        return loss(scores, labels, **options)
    total = loss(scores, labels, **{**options, "reduction": "sum"})
    counted = labels != options["ignore_index"]
    if options["weight"] is not None:
        counted = counted * options["weight"][labels * counted]
    count = counted.sum()
    whole = [Replicate()] * total.device_mesh.ndim
    return total.redistribute(placements=whole) / (
        count.full_tensor() if isinstance(count, DTensor) else count
    )


def _cpu_attention(query: DTensor, *others: object, **options: object) -> DTensor:
    """DTensor has no rule for the CPU's kernel, and the plain ops need whole heads."""
    by_example = [one if one.is_shard(0) else Replicate() for one in query.placements]
    operands = [
        one.redistribute(placements=by_example) if isinstance(one, DTensor) else one
        for one in (query, *others[:2])
    ]
    with sdpa_kernel(SDPBackend.MATH):
        result = functional.scaled_dot_product_attention(*operands, *others[2:], **options)
    # The gradient then comes back in this layout too.
    return result.redistribute(placements=by_example)


def _gather_on_read(owner: torch.nn.Module, attribute: str, working: list[Placement]) -> None:
    """The parameter keeps its name and ZeRO's shards, and its gradient is reduced into those."""

    def read(self: torch.nn.Module) -> DTensor:
        return self._parameters[attribute].redistribute(placements=working)

    owner.__class__ = type(type(owner).__name__, (type(owner),), {attribute: property(read)})
