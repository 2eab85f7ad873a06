"""Runs in the `jax` environment: prints what each device holds under the given exported files.

Every tensor is filled with its elements' row-major numbers.
"""

import json
import math
import runpy
import sys

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)


def shards(layout, row, meshes, **options):
    whole = np.arange(math.prod(row["shape"]), dtype="int32").reshape(row["shape"])
    try:
        placed = layout["place"](row["name"], whole, meshes, row["mesh"], **options)
    except ValueError as error:
        return str(error)
    return {one.device.id: np.ravel(one.data).tolist() for one in placed.addressable_shards}


def describe(path):
    layout = runpy.run_path(path)
    meshes = layout["make_meshes"]()
    rows = [
        {
            **row,
            "held": shards(layout, row, meshes),
            "held_exactly": shards(layout, row, meshes, exact=True),
            "held_by_zero": shards(layout, row, meshes, exact=True, stored=True),
        }
        for row in layout["PARAMETERS"] + layout["INPUTS"]
    ]
    return {"rows": rows, "omissions": layout["OMISSIONS"], "pipeline": layout["PIPELINE"]}


if __name__ == "__main__":
    json.dump([describe(path) for path in sys.argv[1:]], sys.stdout)
