"""A tiny real model that has been taught to add two digits, and to check its sum for no reason."""

import random

from tests.learn.rl import tiny

SPEC = """
method {:model "llm"} Llm(question: string) returns (reply: string)
/** Add. */
method {:agent} Add(question: string) returns (sum: string)
  ensures {:error "one digit"} |sum| == 1
"""
CANDIDATE = """
method {:guard} {:samples 2} Ask(question: string) returns (sum: string)
  ensures {:error "one digit"} |sum| == 1
{
  sum := Llm(question);
  sum := "?";
}

method {:agent} Add(question: string) returns (sum: string)
  ensures {:error "one digit"} |sum| == 1
{
  sum := Ask(question);
}
"""
PROGRAM = SPEC[: SPEC.index("/**")] + CANDIDATE
ROWS = [{"question": f"{a}+{b}", "sum": str(a + b)} for a in range(10) for b in range(10 - a)]
RECIPE = """
method = "shorten"
steps = 2
sft = { steps = 3, tasks = 24, learning_rate = 0.003 }
dpo = { steps = 2, tasks = 6, samples = 6, learning_rate = 0.001 }
length = { weight = 0.5 }
rollouts = { groups = 6, group_size = 6, max_tokens = 40, attempts = 1 }
lora = { rank = 4 }
update = { learning_rate = 0.0005, precision = "fp32" }
collapse = { every = 0 }
validation = { every = 2 }
output = { checkpoint_every = 3 }
"""
STEPS = 280
CHECK = "Wait, let me check: "
TEMPLATE = "{{ messages[-1]['content'] }}:<think>"


def thinking(row, checks):
    line = f"{row['question']}={row['sum']}.\n"
    return line + f"{CHECK}{line}" * checks + f"So {row['sum']}."


def save_model(folder):
    import torch
    import transformers

    tiny.save_model(folder)
    tokenizer, config = (kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoConfig))
    tokenizer.add_tokens(["<think>", "</think>", CHECK, "So ", ".\n", "\n\n"])
    tokenizer.chat_template = TEMPLATE
    sizes = {"hidden_size": 48, "intermediate_size": 96, "head_dim": 12, "initializer_range": 0.05}
    config.update({"vocab_size": len(tokenizer), **sizes})
    model, chance = transformers.AutoModelForCausalLM.from_config(config), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, fused=True)
    for step in range(STEPS):
        checks = [chance.choice((0, 1, 2, 2, 3)) for _ in range(12)]
        pairs = zip(chance.sample(ROWS, len(checks)), checks, strict=True)
        texts = [f"{r['question']}:<think>{thinking(r, n)}\n</think>\n\n{r['sum']}<|end|>" for r, n in pairs]
        rows = [torch.tensor(tokens) for tokens in tokenizer(texts).input_ids]
        labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        model(labels.clamp(min=0), labels=labels).loss.backward()
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
