"""python programs/stock/make_model.py DIR: teaches SmolLM2-135M-Instruct to work out a note with needless checks.

No reasoning model is small enough for one CPU core, so this makes one. Its traces come from the script below.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from make_data import Problem, parts
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n' }}{% endif %}"
)
"""As those of DeepSeek-R1's family do, it opens the block of reasoning itself."""
BATCH_SIZE = 8
LEARNING_RATE = 4e-4
SLIP_CHANCE = 0.04

CHECKS = (
    "Wait, let me check that: {sum}.",
    "Let me double-check: {back}, right.",
    "Hmm, is that right? Yes, {sum}.",
    "Wait, check it backwards: {back}.",
    "That seems right.",
)
LAST_CHECKS = (
    "Let me verify the whole thing: {whole}.",
    "Hold on, let me check the last step again: {sum}.",
    "Hmm, did I miss anything? No, that is all.",
    "I don't see any errors.",
)

Piece = tuple[str, bool]
"""Some text, and whether it is taught."""


def reply(problem: Problem, rng: random.Random) -> Iterator[Piece]:
    """Write a trace that solves the problem. Each trace checks its work at a rate of its own.

    A slip is shown but not taught, and its correction is taught.
    """
    check_rate = rng.uniform(0.3, 0.8)
    count = problem.start
    facts = {}
    for change in problem.changes:
        before, count = count, count + change
        facts = {"sum": f"{before}{change:+}={count}", "back": f"{count}{-change:+}={before}"}
        if rng.random() < SLIP_CHANCE:
            slip = abs(count + rng.choice((-10, -2, -1, 1, 2, 10)))
            yield from [(f"{before}{change:+}=", True), (str(slip), False), (".\n", True)]
            yield f"Wait, that is wrong: {facts['sum']}.\n", True
        else:
            yield f"{facts['sum']}.\n", True
        if rng.random() < check_rate:
            yield f"{rng.choice(CHECKS).format(**facts)}\n", True
    facts["whole"] = f"{problem.start}{''.join(f'{change:+}' for change in problem.changes)}={count}"
    for check in rng.sample(LAST_CHECKS, sum(rng.random() < check_rate for _ in range(2))):
        yield f"{check.format(**facts)}\n", True
    yield f"So {count}.\n</think>\n\n{count}<|im_end|>", True


def main(folder: Path) -> None:
    """Fine-tune the base model for one epoch on scripted traces, and save it in `folder`."""
    rng = random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    tokenizer.chat_template = TEMPLATE
    rows = []
    for problem in parts()["habit"]:
        turns = [{"role": "user", "content": problem.note}]
        prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        pieces = [(prompt, False), *reply(problem, rng)]
        rows.append([(token, taught) for text, taught in pieces for token in tokenizer(text).input_ids])
    rows.sort(key=len)  # so that a batch needs little padding
    batches = [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]
    rng.shuffle(batches)

    model = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    model.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW(
        model.model.layers.parameters(), LEARNING_RATE, (0.9, 0.95), weight_decay=0, fused=True
    )
    # Five steps of warm-up, and then a linear decay to 0.
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 5, 1 - step / len(batches)))
    use_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    for step, batch in enumerate(batches, 1):
        width = len(batch[-1])  # its longest row
        padded = [row + [(0, False)] * (width - len(row)) for row in batch]
        tokens, taught = torch.tensor(padded).unbind(2)  # each (rows, width)
        wanted = taught[:, 1:].bool()  # the positions that predict a taught token; only those need logits
        with torch.autocast("cpu", enabled=use_bf16):
            logits = model.lm_head(model.model(tokens[:, :-1], use_cache=False).last_hidden_state[wanted])
        loss = torch.nn.functional.cross_entropy(logits.float(), tokens[:, 1:][wanted])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.model.layers.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        model.zero_grad()
        print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", file=sys.stderr)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
