"""Fine-tunes the pretrained distilgpt2 on 4 ranks, with nothing but the installed package."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import apcc

name = "distilbert/distilgpt2"
model = AutoModelForCausalLM.from_pretrained(name, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
text = "A plan computes what the one-device program computes, on any number of devices. " * 64
batches = (
    AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[0, :640].view(5, 4, 32)
)
shard = {"input_ids": "dp,_", "*.c_attn.weight": "_,tp", "*.c_fc.weight": "_,tp"}
example = {"input_ids": batches[0], "labels": batches[0]}
plan = apcc.compile(
    model.train(), example, mesh="dp=2,tp=2", shard=shard, optimizer="adamw", lr=5e-5
)
for ids in batches:
    print(plan.step(input_ids=ids, labels=ids).loss)
model.load_state_dict(plan.state_dict())
