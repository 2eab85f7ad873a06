"""Bad input gives the right exit status, a message that names the fault, and no output file."""

import json
import shutil

import onnx
import pytest
from safetensors.torch import save_file

from tests.e2e import models
from tests.e2e.refusals import BAD_INPUT, FAILED
from tools.reference.cli import ApccError, apcc, compile_plan

GARBAGE = b"\xff\xfe not a file of any format \x00" * 20


@pytest.fixture
def refused(tmp_path):
    """Runs a command that must fail, and returns its message."""
    outputs = tmp_path / "outputs"
    outputs.mkdir()

    def run(command, *arguments, status=BAD_INPUT):
        if flag := {"compile": "-o", "run": "--save-weights"}.get(command):
            arguments += (flag, outputs / "result")
        with pytest.raises(ApccError) as error:
            apcc(command, *arguments)
        assert error.value.status == status, error.value
        assert not list(outputs.iterdir())
        return error.value.message

    return run


@pytest.mark.parametrize("content", [None, b"", GARBAGE], ids=["missing", "empty", "garbage"])
class TestUnreadableFile:
    @pytest.fixture
    def bad_file(self, tmp_path, content):
        def make(name):
            if content is not None:
                (tmp_path / name).write_bytes(content)
            return tmp_path / name

        return make

    @pytest.mark.parametrize("name", ["bad.onnx", "bad.textproto", "bad.json"])
    def test_model(self, refused, bad_file, name):
        assert name in refused("compile", bad_file(name))

    def test_cluster(self, refused, bad_file, mlp):
        assert "bad.json" in refused("compile", mlp.model_file, "--cluster", bad_file("bad.json"))

    def test_job(self, refused, bad_file, mlp):
        assert "bad.json" in refused("compile", mlp.model_file, "--job", bad_file("bad.json"))

    @pytest.mark.parametrize("command", ["verify", "show", "estimate"])
    def test_plan(self, refused, bad_file, command):
        assert "bad.plan" in refused(command, bad_file("bad.plan"))

    def test_data(self, refused, bad_file, gpt2_plan):
        assert "bad.safetensors" in refused("run", gpt2_plan, "--data", bad_file("bad.safetensors"))

    def test_weights(self, refused, bad_file, gpt2, gpt2_plan):
        flags = ("--data", gpt2.data_file, "--weights", bad_file("bad.safetensors"))
        assert "bad.safetensors" in refused("run", gpt2_plan, *flags)


def test_missing_external_weights(refused, gpt2, tmp_path):
    assert "model.onnx.data" in refused("compile", shutil.copy(gpt2.model_file, tmp_path))


def test_unsupported_operators_are_listed_at_once(refused, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        exotic (float[4, 4] x) => (float y) {
            a = NonZero(x)
            b = Relu(a)
            c = Unique(b)
            y = Det(c)
        }
    """)
    onnx.save(model, tmp_path / "exotic.onnx")
    message = refused("compile", tmp_path / "exotic.onnx")
    assert all(operator in message for operator in ("NonZero", "Unique", "Det")), message


def test_unbound_dimension(refused, dynamic_gpt2):
    message = refused("compile", dynamic_gpt2.model_file, "--dim", "batch=4")
    assert "seq" in message
    assert "--dim" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        pytest.param(
            ["--shard", "hidden.wieght=tp,_"], ["hidden.wieght", "hidden.weight"], id="no match"
        ),
        pytest.param(["--shard", "hidden.weight=tp"], ["hidden.weight"], id="short spec"),
        pytest.param(["--shard", "hidden.bias=tp,_"], ["hidden.bias"], id="long spec"),
        pytest.param(["--shard", "x=expert,_"], ["expert", "dp", "tp"], id="unknown axis"),
        pytest.param(["--shard", "x=dp,dp"], ["dp"], id="axis used twice"),
        pytest.param(["--optimizer", "lion"], ["lion"], id="unknown optimizer"),
        pytest.param(["--optimizer", "sgd", "--loss", "cost"], ["cost"], id="unknown loss"),
        pytest.param(["--frobnicate"], ["--frobnicate"], id="unknown flag"),
    ],
)
def test_bad_job_flags(refused, mlp, flags, words):
    message = refused("compile", mlp.model_file, "--mesh", "dp=2,tp=2", *flags)
    assert all(word in message for word in words), message


def test_the_plan_does_not_replace_the_cluster_file(mlp, tmp_path):
    cluster = tmp_path / "cluster.json"
    compile_plan(mlp.model_file, tmp_path / "model.json")
    text = json.dumps(json.loads((tmp_path / "model.json").read_text())["cluster"])
    cluster.write_text(text)
    with pytest.raises(ApccError, match="would overwrite"):
        compile_plan(mlp.model_file, cluster, "--cluster", cluster)
    assert cluster.read_text() == text


def test_a_failed_compile_keeps_the_old_plan(mlp, tmp_path):
    plan = tmp_path / "model.plan"
    plan.write_bytes(b"old")
    with pytest.raises(ApccError):
        apcc("compile", mlp.model_file, "--shard", "nothing=_", "-o", plan)
    assert plan.read_bytes() == b"old"


@pytest.mark.parametrize("flag", ["--job", "--cluster", None], ids=["job", "cluster", "program"])
def test_newer_text_format(refused, mlp, tmp_path, flag):
    file = tmp_path / "future.textproto"
    file.write_text("format_version: 7351\nfield_of_the_future: true\n")
    message = refused("compile", *((mlp.model_file, flag, file) if flag else (file,)))
    assert "version 7351" in message


def test_newer_plan_format(refused, gpt2_plan, tmp_path):
    # Field 1 again, as the varint 99. Of two values for one field, Protobuf takes the last.
    plan = tmp_path / "future.plan"
    plan.write_bytes(gpt2_plan.read_bytes() + bytes([0x08, 99]))
    assert "version 99" in refused("verify", plan)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.999])
def test_truncated_plan(refused, gpt2, gpt2_plan, tmp_path, share):
    whole, plan = gpt2_plan.read_bytes(), tmp_path / "short.plan"
    plan.write_bytes(whole[: int(share * len(whole))])
    assert "short.plan" in refused("run", plan, "--data", gpt2.data_file)


@pytest.mark.parametrize("name", ["short.plan", "short.textproto"])
def test_plan_cut_between_two_fields(refused, gpt2, tmp_path, name):
    plan = tmp_path / name
    compile_plan(gpt2.model_file, plan)
    whole = plan.read_bytes()
    last_field = b"format_version: 1\n" if name.endswith("textproto") else b"\x08\x01"
    assert whole.endswith(last_field)
    apcc("verify", plan)
    plan.write_bytes(whole.removesuffix(last_field))
    assert "only the start of one" in refused("verify", plan)


WRONG_LABELS = {
    "absent": lambda labels: {},
    "wrong type": lambda labels: {"labels": labels.float()},
    "wrong row length": lambda labels: {"labels": labels[:, 1:].contiguous()},
    "part of a batch": lambda labels: {"labels": labels[:5]},
}


@pytest.mark.parametrize("fault", WRONG_LABELS)
def test_wrong_data(refused, gpt2, gpt2_plan, tmp_path, fault):
    data = tmp_path / "data.safetensors"
    save_file({"x": gpt2.data["x"]} | WRONG_LABELS[fault](gpt2.data["labels"]), data)
    assert "labels" in refused("run", gpt2_plan, "--data", data)


def test_more_positions_than_the_table_has(refused, dynamic_gpt2):
    message = refused("compile", dynamic_gpt2.model_file, "--dim", "batch=2", "--dim", "seq=40")
    assert "index 32 is outside a table of 32 rows" in message


@pytest.mark.parametrize("bad_id", [4321, -100])
def test_an_id_outside_its_table_fails_the_run(refused, gpt2, gpt2_plan, tmp_path, bad_id):
    # Only the ranks with the last rows see it, in the second step. The others must not hang.
    x, data = gpt2.data["x"].clone(), tmp_path / "data.safetensors"
    x[2 * models.GPT2_BATCH - 1, 3] = bad_id
    save_file(gpt2.data | {"x": x}, data)
    assert str(bad_id) in refused("run", gpt2_plan, "--data", data, "--steps", 3, status=FAILED)
