"""Files work as people save them, and the wrong file or a stale one is named as such."""

import json
import shutil
import struct

import onnx
import pytest
import torch
from safetensors.torch import save_file

from tests.e2e.refusals import BAD_INPUT
from tools.reference.cli import compile_plan, run_apcc, run_plan, warnings_of

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 4096\n"
WIDTH = 4096

JOBS = {
    "text": """# Größe: two ranks.
        meshes { axes { name: "dp" size: 2 } ranks: [0, 1,] }  // Not "four".
        shard { pattern: "x" spec: "dp" } /* Over
        two lines. */
        bucket_bytes: 1.5MiB memory_bytes: 80 GiB no_overlap: true
    """,
    "JSON": """// Größe: two ranks.
        {
          "meshes": [{"axes": [{"name": "dp", "size": 2,},], "ranks": [0, 1,]}],  # Not "four".
          "shard": [{"pattern": "x", "spec": "dp"}], /* Over
          two lines. */
          "bucketBytes": "1.5MiB", "memory_bytes": 80 GiB, "no_overlap": true,  // The last.
        }
    """,
}
CLUSTERS = {
    "text": """name: "lab // #1, ]" nodes: 1 devices_per_node: 1  # Größe.
        device { memory_bytes: "80GB" memory_bytes_per_second: 3.35 TB/s
                 f32_flops_per_second: 6e13 f16_flops_per_second: 9e14 }
    """,
    "JSON": """{"name": "lab // #1, ]", "nodes": 1, "devices_per_node": 1,  # Größe.
        "device": {"memory_bytes": 80GB, "memoryBytesPerSecond": "3.35 TB/s",
                   "f32_flops_per_second": 6e13, "f16_flops_per_second": 9e14,},}
    """,
}
SAVES = {
    "UTF-8": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "no-break spaces": lambda text: text.replace("    ", "\u00a0").encode(),
    "UTF-16 LE with BOM": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 BE with BOM": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 LE": lambda text: text.encode("utf-16-le"),
    "UTF-16 BE": lambda text: text.encode("utf-16-be"),
}


def write_model(folder, weight=1.0, location="model.data"):
    """The loss is the sum of x * w, and all of w, which is in external data, is `weight`."""
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 20]>
        dot (float[{WIDTH}] x) => (float loss) {{
            terms = Mul(x, w)
            loss = ReduceSum<keepdims=0>(terms)
        }}
    """)
    w = model.graph.initializer.add(name="w", dims=[WIDTH], data_type=onnx.TensorProto.FLOAT)
    w.data_location = onnx.TensorProto.EXTERNAL
    w.external_data.add(key="location", value=location)
    w.external_data.add(key="offset", value="5000")
    (folder / "model.data").write_bytes(bytes(5000) + struct.pack("<f", weight) * WIDTH)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def data(tmp_path):
    save_file({"x": torch.ones(WIDTH)}, tmp_path / "data.safetensors")
    return tmp_path / "data.safetensors"


@pytest.fixture
def plan(model, tmp_path):
    compile_plan(model, tmp_path / "plan.json", "--optimizer", "sgd")
    return tmp_path / "plan.json"


@pytest.fixture
def checkpoint(plan, data, tmp_path):
    run_plan(plan, data, 1, "--save", tmp_path / "saved")
    return tmp_path / "saved"


def refusal(*arguments):
    return run_apcc(*arguments, status=BAD_INPUT).stderr


def compiled_with(model, flag, contents):
    file, plan = model.with_name("settings.txt"), model.with_name("plan.json")
    file.write_bytes(contents)
    compile_plan(model, plan, flag, file)
    return json.loads(plan.read_text())


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("form", ["text", "JSON"])
class TestAsSaved:
    def test_job(self, model, form, save):
        job = compiled_with(model, "--job", SAVES[save](JOBS[form]))["job"]
        assert job == {
            "format_version": 1,
            "meshes": [{"axes": [{"name": "dp", "size": 2}], "ranks": [0, 1]}],
            "shard": [{"pattern": "x", "spec": "dp"}],
            "bucket_bytes": 3 << 19,
            "memory_bytes": 80 << 30,
            "no_overlap": True,
        }

    def test_cluster(self, model, form, save):
        cluster = compiled_with(model, "--cluster", SAVES[save](CLUSTERS[form]))["cluster"]
        assert cluster["name"] == "lab // #1, ]"
        assert cluster["device"]["memory_bytes"] == 80e9
        assert cluster["device"]["memory_bytes_per_second"] == 3.35e12


@pytest.mark.parametrize("size", ["80000000000", "80e9", "80GB", "80 gb", '"80 GB"', "0.08\tTB"])
@pytest.mark.parametrize("form", ["memory_bytes: {} no_overlap: true", '{{"memory_bytes": {}}}'])
def test_sizes(model, form, size):
    assert compiled_with(model, "--job", form.format(size).encode())["job"]["memory_bytes"] == 80e9


@pytest.mark.parametrize("save", ["BOM and CRLF", "UTF-16 LE"])
@pytest.mark.parametrize("form", ["text", "JSON"])
@pytest.mark.parametrize(
    ("flag", "right", "wrong", "cause"),
    [
        ("--job", "80 GiB", "80 G", "'80 G' is not a size"),
        ("--job", "80 GiB", "9e9 TiB", "too large"),
        ("--job", "no_overlap", "no_overlay", "no_overlay"),
        ("--cluster", "3.35 TB/s", "400 Gb/s", "not in bytes per second"),
    ],
)
def test_errors_give_line_and_cause(model, form, save, flag, right, wrong, cause):
    text = (JOBS if flag == "--job" else CLUSTERS)[form]
    file = model.with_name("settings.txt")
    file.write_bytes(SAVES[save](text.replace(right, wrong)))
    message = refusal("compile", model, flag, file, "-o", model.with_name("plan"))
    line = 1 + text[: text.index(right)].count("\n")
    assert f"settings.txt:{line}:" in message
    assert cause in message


@pytest.mark.parametrize("fault", ["/* never closed\nloss: 'loss'", "\x1a"])
def test_the_rest_of_a_file_is_never_dropped(model, fault):
    file = model.with_name("a.job")
    file.write_text("no_overlap: true\n" + fault)
    assert "a.job:2:" in refusal("compile", model, "--job", file, "-o", model.with_name("plan"))


WRONG_FILES = {
    "pointer": (lambda path: path.write_text(POINTER), "Git LFS pointer"),
    "pickle": (lambda path: torch.save({"w": torch.ones(2)}, path), "PyTorch pickle"),
    "old pickle": (
        lambda path: torch.save({"w": torch.ones(2)}, path, _use_new_zipfile_serialization=False),
        "PyTorch pickle",
    ),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_the_wrong_file_is_named_in_every_place(model, plan, data, tmp_path, kind):
    write, words = WRONG_FILES[kind]
    folder, output = tmp_path / "folder", ("-o", tmp_path / "output")
    folder.mkdir()
    write(wrong := folder / "model.safetensors")
    for command in (
        ("compile", wrong, *output),
        ("compile", model, "--job", wrong, *output),
        ("compile", model, "--cluster", wrong, *output),
        ("verify", wrong),
        ("run", plan, "--data", wrong),
        ("run", plan, "--data", data, "--weights", wrong),
        ("run", plan, "--data", data, "--weights", folder),
        ("run", plan, "--data", data, "--resume", wrong),
    ):
        message = refusal(*command)
        assert words in message, command
        assert str(wrong) in message, command


def test_a_folder_of_pickles(plan, data, tmp_path):
    torch.save({"w": torch.ones(WIDTH)}, tmp_path / "pytorch_model.bin")
    assert "PyTorch pickle" in refusal("run", plan, "--data", data, "--weights", tmp_path)


def test_a_header_whose_length_looks_like_a_pickle(plan, tmp_path):
    entry = {"dtype": "F32", "shape": [WIDTH], "data_offsets": [0, 4 * WIDTH]}
    header = json.dumps({"x": entry}).ljust(0x0280).encode()
    file = tmp_path / "data"
    file.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<f", 2) * WIDTH)
    assert run_plan(plan, file, 1).losses == [2 * WIDTH]


@pytest.mark.parametrize("words", ["Git LFS pointer", "is missing"])
def test_weights_and_shards_that_were_not_fetched(model, plan, data, checkpoint, tmp_path, words):
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"w": "part-1"}}))
    (shard,) = checkpoint.glob("*/rank-0.safetensors")
    for file in (model.with_name("model.data"), tmp_path / "part-1", shard):
        file.write_text(POINTER)
        if words == "is missing":
            file.unlink()
    assert words in refusal("compile", model, "-o", tmp_path / "output")
    for flags in ((), ("--weights", tmp_path), ("--resume", checkpoint)):
        assert words in refusal("run", plan, "--data", data, *flags), flags


class TestStaleWeights:
    def test_other_values_of_the_same_size_are_refused(self, model, plan, data, tmp_path):
        write_model(model.parent, weight=2)
        message = refusal("run", plan, "--data", data)
        assert all(word in message for word in ("model.data", "recompile", "--weights")), message
        save_file({"w": torch.full([WIDTH], 3.0)}, tmp_path / "given")
        assert run_plan(plan, data, 1, "--weights", tmp_path / "given").losses == [3 * WIDTH]

    def test_the_same_values_written_again_are_not(self, model, plan, data):
        before = plan.read_bytes()
        write_model(model.parent)
        assert run_plan(plan, data, 1).losses == [WIDTH]
        compile_plan(model, plan, "--optimizer", "sgd")
        assert plan.read_bytes() == before

    def test_a_copy_beside_the_plan_serves_if_it_is_the_right_one(self, model, plan, data):
        shutil.copy(model.with_name("model.data"), plan.parent)
        write_model(model.parent, weight=2)
        assert run_plan(plan, data, 1).losses == [WIDTH]
        model.with_name("model.data").replace(plan.with_name("model.data"))
        assert "other values" in refusal("run", plan, "--data", data)

    def test_a_plan_without_fingerprints_runs(self, model, plan, data):
        contents = json.loads(plan.read_text())
        (w,) = (tensor for tensor in contents["tensors"] if tensor["name"] == "w")
        del w["source"]["file"]["fingerprint"]
        plan.write_text(json.dumps(contents))
        write_model(model.parent, weight=2)
        assert run_plan(plan, data, 1).losses == [2 * WIDTH]


def as_download_cache(folder):
    """Moves each file to a blob, and leaves a link, as Hugging Face's cache does."""
    blobs = folder.parent / "blobs"
    blobs.mkdir()
    for number, file in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        blob = file.rename(blobs / f"{number:08x}")
        file.symlink_to(blob.relative_to(file.parent, walk_up=True))


class TestPaths:
    @pytest.mark.parametrize("location", ["../other/model.data", "link", "{}/other/model.data"])
    def test_external_data_stays_in_its_folder(self, tmp_path, location):
        other = write_model(tmp_path / "other").with_name("model.data")
        model = write_model(tmp_path / "model", location=location.format(tmp_path))
        model.with_name("link").symlink_to(other)
        assert "outside the model's folder" in refusal("compile", model, "-o", tmp_path / "plan")

    def test_a_shard_stays_in_its_folder(self, plan, data, checkpoint, tmp_path):
        (shard,) = checkpoint.glob("*/rank-0.safetensors")
        shard.symlink_to(shard.rename(tmp_path / "elsewhere"))
        for command in (
            ("run", plan, "--data", data, "--resume", checkpoint),
            ("checkpoint", "merge", checkpoint, "-o", tmp_path / "merged"),
        ):
            assert "outside the checkpoint's folder" in refusal(*command)

    def test_a_cached_model_and_its_copy(self, data, tmp_path):
        model, plan = write_model(tmp_path / "cache/snapshot"), tmp_path / "plan"
        save_file({"w": torch.full([WIDTH], 3.0)}, model.with_name("model.safetensors"))
        as_download_cache(model.parent)
        compile_plan(model, plan, "--optimizer", "sgd")
        assert run_plan(plan, data, 1, "--weights", model.parent).losses == [3 * WIDTH]
        shutil.copy(model.with_name("model.data"), tmp_path)
        shutil.rmtree(tmp_path / "cache")
        assert run_plan(plan, data, 1).losses == [WIDTH]

    def test_a_cached_checkpoint(self, plan, data, checkpoint):
        as_download_cache(checkpoint)
        # One step of SGD took its default rate from each weight.
        resumed = run_plan(plan, data, 1, "--resume", checkpoint)
        assert resumed.losses == pytest.approx([0.999 * WIDTH], rel=1e-4)


def test_resuming_with_other_data_is_noticed(plan, data, checkpoint, tmp_path):
    def warnings(path):
        return warnings_of("run", plan, "--data", path, "--resume", checkpoint)

    (parts := tmp_path / "parts").mkdir()
    for number in range(2):
        save_file({"x": torch.ones(WIDTH // 2)}, parts / f"{number}.safetensors")
    assert "other data" not in warnings(parts)
    for other in (torch.zeros(WIDTH), torch.ones(2 * WIDTH)):
        save_file({"x": other}, data)
        assert f"this run has {len(other)} rows of 'x'" in warnings(data)
