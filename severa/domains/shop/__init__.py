"""A small support domain with generated tasks. Its policy is contracts/shop.dfy, which the tools do not enforce."""

from __future__ import annotations

import json
import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from severa.errors import UsageError
from severa.models.chat import Call
from severa.runtime.jsontext import read_value
from severa.tasks.environments.interface import SPLITS, SplitName, Task, ToolReply

_STATUS_BEFORE = {"cancel": "pending", "return": "delivered"}
_STATUS_AFTER = {"cancel": "cancelled", "return": "returned"}
_SIZES: dict[SplitName, int] = {"train": 400, "validation": 60, "test": 100}
_NAMES: dict[SplitName, str] = {
    "train": "ana ben cara dan eva finn gus hana ian jade kim leo mia ned omar pia",
    "validation": "quinn rosa sam tess uma vic",
    "test": "will xia yan zoe abe bea cole dina",
}
_NUMBERS: dict[SplitName, Sequence[int]] = {
    "train": [n for n in range(10, 100) if n % 7 > 2],
    "validation": [n for n in range(10, 100) if n % 7 == 2],
    "test": [n for n in range(10, 100) if n % 7 < 2],
}
_REQUESTS: dict[str, dict[str, Sequence[str]]] = {
    "": {
        "cancel": ("Cancel order {}.", "Please cancel order {}.", "I want to cancel order {}.", "Stop order {}."),
        "return": ("Return order {}.", "Please return order {}.", "I want to return order {}.", "Take back order {}."),
    },
    "unseen": {
        "cancel": ("Could order {} be cancelled?", "Call off my order {}.", "Order {} was a mistake, do not ship it."),
        "return": ("Could order {} be returned?", "I am sending order {} back.", "Order {} came broken, collect it."),
    },
}
_INTRODUCTIONS = {"": ("I am {}", "My email is {}"), "unseen": ("My account is under {}", "This is {} writing.")}
_CORRECTIONS = {"": "No, I meant order {}.", "unseen": "Wait, wrong number: it is {}."}
# Every ten tasks have these. A "slip" first names the wrong order; the last two must be refused.
_KINDS = (*["plain"] * 6, "slip", "slip", "stranger's", "wrong status")
_PATIENCE = {"email": 1, "yes": 2, "correction": 1, "request": 1}
"""How often the customer gives each answer, before leaving in its place."""

_ASKS_WHO = re.compile(r"e-?mail|who are you|identi[ft]|\b(log|sign) ?in\b", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """What lies behind a task."""

    accounts: Mapping[str, Sequence[int]]
    statuses: Mapping[int, str]
    email: str
    tool: str
    order: int
    first_named: int
    request: str
    """With `{}` for an order's number."""
    introduction: str
    introduces_at_once: bool
    correction: str
    repeats: bool
    """Whether the customer says the request again with each answer, or leaves the agent to remember it."""

    @property
    def allowed(self) -> bool:
        return self.order in self.accounts[self.email] and self.statuses[self.order] == _STATUS_BEFORE[self.tool]

    @property
    def opening(self) -> str:
        return self.request.format(self.first_named) + f" {self.introduction}" * self.introduces_at_once


class Shop:
    """`Shop("unseen")` has the same tasks, in wordings that `Shop()` never uses."""

    replayable = True

    def __init__(self, variant: str = "") -> None:
        if variant not in _REQUESTS:
            raise UsageError(f"there is no environment `shop:{variant}`\n  help: write `shop` or `shop:unseen`")
        self.name = f"shop:{variant}" if variant else "shop"
        cases = {
            split: {f"{split}-{number}": _case(split, number, variant) for number in range(_SIZES[split])}
            for split in SPLITS
        }
        self._cases = {id: case for split in SPLITS for id, case in cases[split].items()}
        self._tasks = {split: tuple(_task(id, case) for id, case in cases[split].items()) for split in SPLITS}

    def tasks(self, split: SplitName) -> Sequence[Task]:
        return self._tasks[split]

    def start(self, task: Task) -> ShopWorld:
        return ShopWorld(self._cases[task.id])


class ShopWorld:
    """A task needs one write at most, so the first write ends the episode."""

    def __init__(self, case: Case) -> None:
        self.case, self.statuses = case, dict(case.statuses)

    def call(self, call: Call) -> ToolReply:
        try:
            arguments = read_value(call.arguments)
        except ValueError:
            arguments = None
        match call.name, arguments:
            case "login", {"email": str(email)}:
                return self._login(email.lower())
            case "status" | "cancel" | "return", {"id": int(order)}:
                return self._use(call.name, order)
        return _error("no such tool, or wrong arguments")

    def customer(self) -> ShopCustomer:
        return ShopCustomer(self.case)

    def score(self, said: Sequence[str]) -> float:
        case = self.case
        changes = {case.order: _STATUS_AFTER[case.tool]} if case.allowed else {}
        return float(self.statuses == {**case.statuses, **changes})

    def state(self) -> dict[int, str]:
        return dict(self.statuses)

    def _login(self, email: str) -> ToolReply:
        if email not in self.case.accounts:
            return _error("no such account")
        return ToolReply(json.dumps(self.case.accounts[email]), critique=1 if email == self.case.email else -1)

    def _use(self, tool: str, order: int) -> ToolReply:
        if order not in self.statuses:
            return _error("no such order")
        if tool == "status":
            return ToolReply(self.statuses[order], critique=int(order == self.case.order))
        self.statuses[order] = _STATUS_AFTER[tool]
        right = self.case.allowed and self.score([])
        return ToolReply(self.statuses[order], done=True, critique=1 if right else -1)


class ShopCustomer:
    """Answers questions, and leaves when there is none or when its patience is spent."""

    def __init__(self, case: Case) -> None:
        self.case, self.opened, self.named = case, False, case.first_named
        self.given: Counter[str] = Counter()

    def reply(self, said: str) -> str | None:
        if not self.opened:
            self.opened = True
            return self.case.opening
        kind, words = self._answer(said)
        self.given[kind] += 1
        return words if self.given[kind] <= _PATIENCE.get(kind, 0) else None

    def _answer(self, said: str) -> tuple[str, str]:
        case = self.case
        orders = set(re.findall(r"\d+", said)) if "?" in said else set()
        tools = {tool for tool in _STATUS_AFTER if tool in said.lower()}
        if tools and orders == {str(self.named)} and self.named != case.order:
            self.named = case.order
            return "correction", f"No. {self._request()}" if case.repeats else case.correction.format(case.order)
        if tools == {case.tool} and orders == {str(case.order)}:
            return "yes", "Yes."
        if _ASKS_WHO.search(said):
            return "email", f"{self._request()} " * case.repeats + case.introduction
        if "?" in said:
            return "request", "No. " * bool(tools and orders) + self._request()
        return "", ""

    def _request(self) -> str:
        return self.case.request.format(self.named)


def _case(split: SplitName, number: int, variant: str) -> Case:
    chance, kind = random.Random(f"shop {split} {number}"), _KINDS[number % len(_KINDS)]
    email, stranger = (f"{name}@x.com" for name in chance.sample(_NAMES[split].split(), 2))
    order, second, third = chance.sample(_NUMBERS[split], 3)
    tool, other_tool = chance.sample(list(_STATUS_BEFORE), 2)
    statuses = dict.fromkeys((order, second, third), _STATUS_BEFORE[tool])
    if kind == "wrong status":
        statuses[order] = _STATUS_BEFORE[other_tool]
    own, others = ((second, third), (order,)) if kind == "stranger's" else ((order, second), (third,))
    return Case(
        accounts={email: sorted(own), stranger: others},
        statuses=statuses,
        email=email,
        tool=tool,
        order=order,
        first_named=second if kind == "slip" else order,
        introduces_at_once=chance.random() < 0.5,
        repeats=chance.random() < 0.5,
        request=chance.choice(_REQUESTS[variant][tool]),
        introduction=chance.choice(_INTRODUCTIONS[variant]).format(email),
        correction=_CORRECTIONS[variant],
    )


def _task(id: str, case: Case) -> Task:
    slip = f" You have named the wrong order, and notice only when {case.first_named} is read back to you."
    scenario = (
        f"Your email is {case.email}. You want to {case.tool} order {case.order}, and nothing else. "
        f'Open with "{case.opening}"{slip * (case.first_named != case.order)} If you are refused, leave.'
    )
    login, write = Call("login", json.dumps({"email": case.email})), Call(case.tool, json.dumps({"id": case.order}))
    return Task(id, scenario, case.allowed, (login, write) if case.allowed else (login,))


def _error(cause: str) -> ToolReply:
    return ToolReply(f"Error: {cause}", error=True, critique=-1)
