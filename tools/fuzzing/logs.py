"""Logs in each layout that `severa replay` takes, through to its reports. The first byte chooses the contract."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

from severa.api import replaying
from severa.conversations.formats import json_stream
from severa.runtime.public import dumps

from . import ROOT
from .mutations import as_bytes, change_file, change_json, values_of, write

TRACED = (
    "severa.conversations",
    "severa.agents",
    "severa.models.prompting.turns",
    "severa.runtime",
    "severa.first_error",
)

_CONTRACTS = [ROOT / "programs" / name for name in ("desk", "tau2_retail")]
_KEYS = (
    *("role", "content", "tool_calls", "toolCalls", "function_call", "function", "name", "arguments", "id", "type"),
    *("tool_call_id", "tool_messages", "requestor", "error", "is_error", "refusal", "text", "kind", "@kind", "ok"),
    *("messages", "simulations", "conversations", "choices", "response", "conversation_id", "task_id", "trial"),
)
# A contract is compiled once, and not for every input.
_COMPILED = {"open_contract": cache(replaying.open_contract), "ContractChecker": cache(replaying.ContractChecker)}

Step = tuple[str, dict[str, Any], object]
Message = dict[str, Any]


def _scripts() -> Iterator[tuple[int, list[Step]]]:
    """Short conversations as tool calls with their replies, each with its contract's place in `_CONTRACTS`."""
    sign_in: Step = ("SignIn", {"email": "ann@example.com"}, "ann")
    yield 0, [sign_in, ("LookUp", {"id": "7"}, {"owner": "ann", "pending": True}), ("Cancel", {"id": "7"}, "ok")]
    yield 0, [("Cancel", {"id": "7"}, "Error: no such order"), ("HandOver", {}, None)]
    address = dict.fromkeys(("address1", "address2", "city", "country", "state", "zip"), "x")
    item = {"name": "Lamp", "product_id": "1", "item_id": "2", "price": 19.99, "options": {"colour": "red"}}
    paid = {"transaction_type": "payment", "amount": 19.99, "payment_method_id": "card"}
    order = {"order_id": "#W1", "user_id": "ann", "address": address, "status": "pending", "items": [item]}
    order |= {"fulfillments": [], "payment_history": [paid]}
    read = [("find_user_id_by_email", {"email": "a@b.c"}, "ann"), ("get_order_details", {"order_id": "#W1"}, order)]
    yield 1, [*read, ("cancel_pending_order", {"order_id": "#W1", "reason": "no longer needed"}, order)]
    change = {"order_id": "#W1", "item_ids": ["2"], "new_item_ids": ["3"], "payment_method_id": "card"}
    yield 1, [*read, ("modify_pending_order_items", change, "Error: no"), ("calculate", {"expression": "1/3"}, 0.33)]


def _messages(steps: list[Step], dialect: str) -> Iterator[Message]:
    yield {"role": "system", "content": "Help."}
    for i, (name, arguments, reply) in enumerate(steps):
        id = f"c{i}"
        function = {"name": name, "arguments": json.dumps(arguments)}
        text = json.dumps(reply)
        yield {"role": "user", "content": [{"type": "text", "text": "Yes."}, {"type": "image_url"}] if i else "Hi"}
        if dialect == "openai":
            yield {"role": "assistant", "content": "Well.", "tool_calls": [{"id": id, "function": function}]}
            yield {"role": "tool", "tool_call_id": id, "content": text}
        elif dialect == "tau2":
            yield {"role": "assistant", "tool_calls": [{"id": id, "name": name, "arguments": arguments}]}
            yield {"role": "tool", "tool_messages": [{"id": id, "content": reply, "requestor": "assistant"}]}
        else:
            yield from ({"role": "assistant", "function_call": function}, {"role": "function", "content": text})
    yield {"role": "assistant", "content": "Done."}


def _layouts(messages: list[Message]) -> Iterator[str]:
    """The same messages in each layout of file."""
    held = [{"id": trial, "task_id": "1", "trial": trial, "messages": messages[: 4 + 99 * trial]} for trial in (0, 1)]
    yield from (write(messages), write(held, indent=1), write({"info": {}, "simulations": held}, indent=1))
    yield write({"messages": messages[:-1], "response": {"choices": [{"message": messages[-1]}]}})
    for rows in (held, messages, [message | {"session_id": i // 4} for i, message in enumerate(messages)]):
        yield "\n".join(map(write, rows))


def seeds() -> list[bytes]:
    found = [b"\0" + (ROOT / "tests" / "first_error" / "runs.jsonl").read_bytes()]
    for index, steps in _scripts():
        for dialect in ("openai", "tau2", "legacy"):
            found += [bytes([index]) + as_bytes(text) for text in _layouts(list(_messages(steps, dialect)))]
    for place in _CONTRACTS:
        _COMPILED["ContractChecker"](_COMPILED["open_contract"](place))
    return found


def mutate(content: bytes, donor: bytes, chance: Random) -> bytes:
    text, other = (part[1:].decode(errors="replace") for part in (content, donor))
    with suppress(RecursionError):
        if chance.random() < 0.75 and (roots := values_of(text)):
            change_json(roots, values_of(other), _KEYS, chance)
            layout = {"indent": 1 if "\n " in text else None, "ensure_ascii": chance.random() < 0.8}
            return content[:1] + as_bytes("\n".join(write(root, **layout) for root in roots))
    return content[:1] + change_file(text, other, chance)


def run(content: bytes, folder: Path) -> str:
    path = folder / "log.json"
    path.write_bytes(content[1:])
    # A small window puts its edge inside the values of even a short file.
    with (
        patch.multiple(replaying, **_COMPILED),
        patch.object(json_stream, "_CHUNK", 64 if len(content) % 2 else 1 << 20),
    ):
        done = replaying.replay(_CONTRACTS[sum(content[:1]) % len(_CONTRACTS)], path)
    done.text(notes=True)
    dumps(done.to_json(), plain=True).encode("ascii")
    return "damaged" if done.unreadable else "read"
