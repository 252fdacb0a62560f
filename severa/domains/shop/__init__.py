"""A small support domain with generated tasks, in which a customer wants to cancel or return one order.

Its policy is `contracts/shop.dfy`, in this folder, which the tools do not enforce. `programs/shop` is its agent.
"""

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
_TASK_COUNTS: dict[SplitName, int] = {"train": 400, "validation": 60, "test": 100}
# No name and no order number is in two splits, so that a model cannot pass the test by heart.
_CUSTOMER_NAMES: dict[SplitName, str] = {
    "train": "ana ben cara dan eva finn gus hana ian jade kim leo mia ned omar pia",
    "validation": "quinn rosa sam tess uma vic",
    "test": "will xia yan zoe abe bea cole dina",
}
_ORDER_NUMBERS: dict[SplitName, Sequence[int]] = {
    "train": [n for n in range(10, 100) if n % 7 > 2],
    "validation": [n for n in range(10, 100) if n % 7 == 2],
    "test": [n for n in range(10, 100) if n % 7 < 2],
}
# The wordings, by variant.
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
class ShopCase:
    """The hidden facts behind a task: the shop's state, what the customer wants, and how they put it."""

    accounts: Mapping[str, Sequence[int]]
    """The orders of each email address."""
    statuses: Mapping[int, str]
    email: str
    tool: str
    order: int
    first_named: int
    """The order that the customer names at first. It is another than `order` if they slip."""
    request: str
    """With `{}` for an order's number."""
    introduction: str
    introduces_at_once: bool
    correction: str
    repeats: bool
    """Whether the customer says the request again with each answer, or leaves the agent to remember it."""

    @property
    def allowed(self) -> bool:
        """Whether the policy lets the request be carried out."""
        return self.order in self.accounts[self.email] and self.statuses[self.order] == _STATUS_BEFORE[self.tool]

    @property
    def opening(self) -> str:
        """The customer's first message."""
        request = self.request.format(self.first_named)
        return f"{request} {self.introduction}" if self.introduces_at_once else request


class Shop:
    """The shop's `Environment`. `Shop("unseen")` has the same tasks, in wordings that `Shop()` never uses."""

    replayable = True

    def __init__(self, variant: str = "") -> None:
        if variant not in _REQUESTS:
            raise UsageError(f"there is no environment `shop:{variant}`\n  help: write `shop` or `shop:unseen`")
        self.name = f"shop:{variant}" if variant else "shop"
        self._cases: dict[str, ShopCase] = {}
        self._tasks: dict[SplitName, tuple[Task, ...]] = {}
        for split in SPLITS:
            numbers = range(_TASK_COUNTS[split])
            cases = {f"{split}-{number}": _generate_case(split, number, variant) for number in numbers}
            self._cases |= cases
            self._tasks[split] = tuple(_task(id, case) for id, case in cases.items())

    def tasks(self, split: SplitName) -> Sequence[Task]:
        return self._tasks[split]

    def start(self, task: Task) -> ShopWorld:
        return ShopWorld(self._cases[task.id])


class ShopWorld:
    """The shop's orders during one episode. A task needs one write at most, so the first write ends it."""

    def __init__(self, case: ShopCase) -> None:
        self.case = case
        self.statuses = dict(case.statuses)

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
        """Look up, cancel or return an order. Any order will do: the tools leave the policy to the agent."""
        if order not in self.statuses:
            return _error("no such order")
        if tool == "status":
            return ToolReply(self.statuses[order], critique=int(order == self.case.order))
        self.statuses[order] = _STATUS_AFTER[tool]
        right = self.case.allowed and self.score([])
        return ToolReply(self.statuses[order], done=True, critique=1 if right else -1)


class ShopCustomer:
    """A scripted customer, who answers questions, and leaves when there is none or their patience is spent."""

    def __init__(self, case: ShopCase) -> None:
        self.case = case
        self.opened = False
        self.named_order = case.first_named
        self.answers_given: Counter[str] = Counter()

    def reply(self, said: str) -> str | None:
        if not self.opened:
            self.opened = True
            return self.case.opening
        kind, words = self._answer(said)
        self.answers_given[kind] += 1
        return words if self.answers_given[kind] <= _PATIENCE.get(kind, 0) else None

    def _answer(self, said: str) -> tuple[str, str]:
        """Return the kind of answer that the agent's words call for, as in `_PATIENCE`, and its text."""
        case = self.case
        orders = set(re.findall(r"\d+", said)) if "?" in said else set()
        tools = {tool for tool in _STATUS_AFTER if tool in said.lower()}
        # A slip is noticed only when the agent reads the wrong order back in a question.
        if tools and orders == {str(self.named_order)} and self.named_order != case.order:
            self.named_order = case.order
            return "correction", f"No. {self._request()}" if case.repeats else case.correction.format(case.order)
        if tools == {case.tool} and orders == {str(case.order)}:
            return "yes", "Yes."
        if _ASKS_WHO.search(said):
            return "email", f"{self._request()} {case.introduction}" if case.repeats else case.introduction
        if "?" in said:
            proposes_another = tools and orders
            return "request", f"No. {self._request()}" if proposes_another else self._request()
        return "", ""

    def _request(self) -> str:
        return self.case.request.format(self.named_order)


def _generate_case(split: SplitName, number: int, variant: str) -> ShopCase:
    """Draw a case. It depends only on its split and number, and the variant changes only its wording."""
    rng = random.Random(f"shop {split} {number}")
    kind = _KINDS[number % len(_KINDS)]
    email, stranger = (f"{name}@x.com" for name in rng.sample(_CUSTOMER_NAMES[split].split(), 2))
    order, second, third = rng.sample(_ORDER_NUMBERS[split], 3)
    tool, other_tool = rng.sample(list(_STATUS_BEFORE), 2)
    statuses = dict.fromkeys((order, second, third), _STATUS_BEFORE[tool])
    if kind == "wrong status":
        statuses[order] = _STATUS_BEFORE[other_tool]
    if kind == "stranger's":
        own, others = (second, third), (order,)
    else:
        own, others = (order, second), (third,)
    # The draws below are made in the order of the arguments, on which every task's wording depends.
    return ShopCase(
        accounts={email: sorted(own), stranger: others},
        statuses=statuses,
        email=email,
        tool=tool,
        order=order,
        first_named=second if kind == "slip" else order,
        introduces_at_once=rng.random() < 0.5,
        repeats=rng.random() < 0.5,
        request=rng.choice(_REQUESTS[variant][tool]),
        introduction=rng.choice(_INTRODUCTIONS[variant]).format(email),
        correction=_CORRECTIONS[variant],
    )


def _task(id: str, case: ShopCase) -> Task:
    """Make a case's task: the brief for a model that plays the customer, and the calls that solve it."""
    scenario = (
        f"Your email is {case.email}. You want to {case.tool} order {case.order}, and nothing else. "
        f'Open with "{case.opening}"'
    )
    if case.first_named != case.order:
        scenario += f" You have named the wrong order, and notice only when {case.first_named} is read back to you."
    scenario += " If you are refused, leave."
    reference = [Call("login", json.dumps({"email": case.email}))]
    if case.allowed:
        reference.append(Call(case.tool, json.dumps({"id": case.order})))
    return Task(id, scenario, needs_write=case.allowed, reference=tuple(reference))


def _error(cause: str) -> ToolReply:
    return ToolReply(f"Error: {cause}", error=True, critique=-1)
