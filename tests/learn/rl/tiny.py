"""A real model of random weights, and a small program on which it earns rewards that vary."""

import json
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.models.meter import ModelOptions
from tests.support import assumed

PROGRAM = """
method {:model "llm"} Llm(question: string) returns (yes: bool)

method {:guard} {:samples 2} Ask(question: string) returns (yes: bool)
  ensures {:error "say yes to a long question"} |question| > 3 ==> yes
{
  yes := Llm(question);
  yes := true;
}

method {:agent} Judge(question: string) returns (yes: bool)
{
  yes := Ask(question);
  if question == "never asked" {
    yes := Ask("rare");
  }
  var second := Ask("b" + question);
  yes := yes && second;
}
"""
FIRST, RARE, SECOND = "Judge/Ask#1", "Judge/Ask#2", "Judge/Ask#3"
ROWS = [{"question": str(n * 7), "yes": True} for n in range(1, 41)]
RECIPE = """
method = "grpo"
model = "hf:{model}"
steps = 4

[rollouts]
groups = 3
group_size = 4
max_tokens = 20

[lora]
rank = 4

[update]
learning_rate = 0.03
precision = "fp32"

[collapse]
every = 3

[validation]
every = 2

[output]
checkpoint_every = 1
"""


def save_model(folder, architecture="llama", **settings):
    """Its tokens are bytes."""
    import tokenizers
    import torch
    import transformers

    vocabulary = {byte: n for n, byte in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    bytewise = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<|end|>")
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "head_dim": 4,
    }
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=257, num_key_value_heads=2, initializer_range=0.2, eos_token_id=256, **sizes | settings
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def unproved(program, model, folder=Path()):
    return Agent(Bundle(assumed(program), {}, {}), folder, {"Llm": f"hf:{model}"}, ModelOptions())


def metrics(path):
    """Without the times, which are all that may differ between equal runs."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return [{name: value for name, value in line.items() if not name.startswith(("time/", "cpu/"))} for line in lines]
