"""`python -m apcc.export` exports a Hugging Face model from its folder."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
import transformers
from safetensors.torch import save_file

import apcc
from apcc.export.__main__ import main
from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS
from tools.reference import cli
from tools.reference.matching import mismatches
from tools.reference.program import APCC, shard_flags
from tools.reference.training import train

pytestmark = pytest.mark.filterwarnings("error::apcc.ExportWarning")


@pytest.fixture(autouse=True)
def _program(monkeypatch):
    monkeypatch.setenv("APCC", str(APCC))


def test_the_command_exports_a_gpt2_that_transformers_loads_again(tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=1, n_head=2, n_embd=8, n_positions=16, vocab_size=models.GPT2_VOCABULARY
    )
    model = models.perturbed(transformers.GPT2LMHeadModel(config))
    folder, file, plan = tmp_path / "gpt2", tmp_path / "m.onnx", tmp_path / "m.plan"
    model.save_pretrained(folder)
    command = [sys.executable, "-m", "apcc.export", folder, "-o", file]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "match PyTorch's" in result.stdout
    assert "warning: eval mode" in result.stderr
    onnx.checker.check_model(file)
    for path in (tmp_path, Path(torch.__file__).parents[1], Path(apcc.__file__).parent):
        assert bytes(path) not in file.read_bytes()

    tokens = models.gpt2_data()
    batches = {"input_ids": tokens["x"], "labels": tokens["labels"]}
    save_file(batches, tmp_path / "data")
    dims = ["--dim", f"batch={models.GPT2_BATCH}", "--dim", f"sequence={models.GPT2_SEQUENCE}"]
    sharding = ["--mesh", "dp=2", *shard_flags("input_ids=dp,_", "labels=dp,_")]
    cli.compile_plan(file, plan, *dims, *sharding, *MOMENTUM.flags())
    run = cli.run_plan(plan, tmp_path / "data", STEPS, save_weights=folder / "model.safetensors")
    model.register_forward_hook(lambda _, __, output: output.loss)
    assert not mismatches(run, train(model, batches, models.GPT2_BATCH, MOMENTUM, STEPS), model)

    loaded, report = type(model).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    torch.testing.assert_close(loaded.state_dict(), run.weights, rtol=0, atol=0)


SMALL = {
    "vocab_size": 32,
    "hidden_size": 8,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_name", "settings", "flags", "dims"),
    [
        (
            "T5ForConditionalGeneration",
            {
                "vocab_size": 32,
                "d_model": 8,
                "d_kv": 4,
                "d_ff": 8,
                "num_layers": 1,
                "num_heads": 2,
                "decoder_start_token_id": 0,
            },
            ["--train", "--attention-mask"],
            ["batch", "sequence", "target"],
        ),
        (
            "MixtralForCausalLM",
            SMALL | {"num_key_value_heads": 1, "num_local_experts": 4},
            ["--train", "--outputs", "logits"],
            ["batch", "sequence"],
        ),
        ("OPTForCausalLM", SMALL | {"ffn_dim": 8}, ["--train"], ["batch", "sequence"]),
        ("BertModel", SMALL, ["--no-loss", "--attention-mask"], ["batch", "sequence"]),
        (
            "ResNetForImageClassification",
            {"embedding_size": 4, "hidden_sizes": [16], "depths": [1]},
            ["--train", "--image-size", "16"],
            ["batch"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_command_exports_other_kinds_of_model(
    tmp_path, capsys, class_name, settings, flags, dims
):
    torch.manual_seed(0)
    model_class = getattr(transformers, class_name)
    models.perturbed(model_class(model_class.config_class(**settings))).save_pretrained(tmp_path)
    status = main([str(tmp_path), "-o", str(tmp_path / "m.onnx"), *flags])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert "warning" not in printed.err
    assert "match PyTorch's" in printed.out
    assert " ".join(f"--dim {dim}=SIZE" for dim in dims) + "." in printed.out


def test_the_command_needs_only_a_configuration_without_weights(tmp_path, capsys):
    transformers.LlamaConfig(
        num_hidden_layers=1, hidden_size=8, intermediate_size=8, num_attention_heads=2
    ).save_pretrained(tmp_path)
    file = tmp_path / "m.onnx"
    arguments = [str(tmp_path), "-o", str(file), "--no-weights"]
    assert main(arguments) == 2
    assert "--class" in capsys.readouterr().err

    assert main([*arguments, "--class", "LlamaForCausalLM"]) == 0
    assert "was not made" in capsys.readouterr().err
    values = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(file).graph.initializer}
    # 10000 ** (-i / 2), for heads of width 4.
    assert values["model.rotary_emb.inv_freq"].tolist() == pytest.approx([1, 0.01])
    assert "lm_head.weight" not in values
    dims = ["--dim", "batch=2", "--dim", "sequence=4"]
    cli.compile_plan(file, tmp_path / "m.plan", *dims, *MOMENTUM.flags())
