"""Fine-tunes the pretrained distilgpt2 on 4 ranks, with nothing but the installed package."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import apcc

name = "distilbert/distilgpt2"
model = AutoModelForCausalLM.from_pretrained(name, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
text = "A plan computes what the one-device program computes, on any number of devices. " * 64
tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
batches = [{"input_ids": ids, "labels": ids} for ids in tokens[0, :640].view(5, 4, 32)]
shard = {"input_ids": "dp,_", "*.c_attn.weight": "_,tp", "*.c_fc.weight": "_,tp"}
model.train()
plan = apcc.compile(model, batches[0], mesh="dp=2,tp=2", shard=shard, optimizer="adamw", lr=5e-5)
for batch in batches:
    print(plan.step(batch).loss)
model.load_state_dict(plan.state_dict())
