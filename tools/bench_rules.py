"""Measures one compiled retail rule against Python, Cedar and Z3, and replay's time against a conversation's length.

python tools/bench_rules.py [--only rule|replay]

Times are CPU time, the least of several rounds. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cedarpy
import z3

from severa.conversations.conversation import Conversation
from severa.conversations.formats.messages import read_messages
from severa.conversations.replay.checking import ContractChecker
from severa.conversations.replay.results import CheckedConversation
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from severa.runtime.state import RunState

SPEC = Path(__file__).resolve().parent.parent / "programs" / "tau2_retail" / "spec.dfy"
RULE = "CancelOnlyPending"
CANCEL = "cancel_pending_order"
LOCKED = "pending (item modified)"
STATUSES = ("pending", "delivered", LOCKED, "processed")
EXPECTED = [True, False, True, False]
"""Whether the rule lets an order of each of those statuses be cancelled."""
LENGTHS = (125, 250, 500, 1000, 2000)
ADDRESS = dict.fromkeys(("address1", "city", "country", "state", "zip"), "x")

RuleCall = Callable[[], bool]


def order(n: int) -> dict[str, Any]:
    item = {"name": "Lamp", "product_id": "1", "item_id": "2", "price": 19.99, "options": {"colour": "red"}}
    paid = {"transaction_type": "payment", "amount": 19.99, "payment_method_id": "card_1"}
    found = {"order_id": f"#W{n:07}", "user_id": "ann_lee_1", "address": ADDRESS, "status": STATUSES[n % len(STATUSES)]}
    return found | {"items": [item], "fulfillments": [], "payment_history": [paid]}


def cancellation(n: int) -> dict[str, str]:
    return {"order_id": order(n)["order_id"], "reason": "no longer needed"}


def messages(orders: int) -> Iterator[dict[str, Any]]:
    """Three turns for each new order: read it, ask, and cancel it. Half of the cancellations break the rule."""

    def call(name: str, arguments: object, reply: object) -> Iterator[dict[str, Any]]:
        yield {"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]}
        yield {"role": "tool", "content": reply}

    yield from call("find_user_id_by_email", {"email": "ann@example.com"}, "ann_lee_1")
    for n in range(orders):
        yield from call("get_order_details", {"order_id": order(n)["order_id"]}, order(n))
        yield from ({"role": "assistant", "content": f"Cancel order {n}?"}, {"role": "user", "content": "Yes."})
        yield from call(CANCEL, cancellation(n), order(n))


def compiled(machine: Machine) -> tuple[list[RuleCall], list[RuleCall]]:
    """The rule on the known state, and the guard's whole check of its clause, which finds that state first."""
    conversation = Conversation(machine, {})
    for entry in read_messages(list(messages(len(STATUSES)))):
        conversation.record(entry.move or "")
        entry.conclude(conversation)
    state = RunState({})
    history = conversation.history.value()
    dialogue = conversation.dialogue
    known = machine.compiler.routine("Observed")(state, 0, history)
    rule = machine.compiler.routine(RULE)
    calls = [dialogue.read(Call(CANCEL, json.dumps(cancellation(n)))) for n in range(len(STATUSES))]
    actions = [machine.boundary.decode(call, dialogue.action) for call in calls]
    [check] = [check for check in machine.compiler.checks(machine.method(), "ensures") if check.id == RULE]
    return (
        [partial(rule, state, 0, known, action) for action in actions],
        [partial(check.holds, state, 0, (history, action)) for action in actions],
    )


def by_hand() -> list[RuleCall]:
    def rule(known: dict[str, Any], name: str, arguments: dict[str, str]) -> bool:
        if name != CANCEL:
            return True
        found = known["orders"].get(arguments["order_id"])
        if found is None or arguments["order_id"] in known["changed"] or found["status"] == LOCKED:
            return True
        return bool(found["status"] == "pending")

    known = {"orders": {order(n)["order_id"]: order(n) for n in range(len(STATUSES))}, "changed": set()}
    return [partial(rule, known, CANCEL, cancellation(n)) for n in range(len(STATUSES))]


def by_cedar() -> list[RuleCall]:
    """The policy and the entities are parsed beforehand, and an order has only the attributes that the rule reads."""
    policies = cedarpy.PolicySet.from_str(
        f'permit (principal, action, resource) unless {{ action == Action::"{CANCEL}" && resource has status'
        f' && !resource.changed && resource.status != "{LOCKED}" && resource.status != "pending" }};'
    )
    uids = [{"type": "Order", "id": order(n)["order_id"]} for n in range(len(STATUSES))]
    attributes = [{"status": status, "changed": False} for status in STATUSES]
    rows = [{"uid": uid, "attrs": attrs, "parents": []} for uid, attrs in zip(uids, attributes, strict=True)]
    entities = cedarpy.Entities.from_json_str(json.dumps(rows))
    asking = {"principal": {"type": "User", "id": "ann_lee_1"}, "action": {"type": "Action", "id": CANCEL}}

    def rule(request: dict[str, Any]) -> bool:
        return bool(cedarpy.is_authorized(request, policies, entities).allowed)

    return [partial(rule, asking | {"resource": uid}) for uid in uids]


def by_z3() -> list[RuleCall]:
    """One solver holds the rule's negation, and each call adds only facts that were built beforehand."""
    context = z3.Context()
    solver = z3.Solver(ctx=context)
    cancels, read, changed = z3.Bools("cancels read changed", context)
    sort, statuses = z3.EnumSort("Status", STATUSES, context)
    status = z3.Const("status", sort)
    pending = statuses[STATUSES.index("pending")]
    locked = statuses[STATUSES.index(LOCKED)]
    solver.add(z3.Not(z3.Implies(z3.And(cancels, read, z3.Not(changed), status != locked), status == pending)))

    def rule(facts: Any) -> bool:
        return bool(solver.check(facts) == z3.unsat)

    return [partial(rule, z3.And(cancels, read, z3.Not(changed), status == value)) for value in statuses]


def seconds(work: Callable[[], object], rounds: int) -> float:
    def once() -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(rounds))


def per_call(cases: list[RuleCall]) -> float:
    """The seconds that one call takes, from rounds that are long enough to time."""

    def work() -> None:
        for case in many:
            case()

    if [case() for case in cases] != EXPECTED:
        raise SystemExit("the ways of writing the rule disagree")
    many = cases * 25
    many *= max(1, int(0.05 / max(seconds(work, 2), 1e-6)))
    return seconds(work, 7) / len(many)


def bench_rule(machine: Machine) -> bool:
    rule, clause = compiled(machine)
    ways = {"compiled rule": rule, "guard's check": clause, "Python": by_hand(), "cedarpy": by_cedar(), "Z3": by_z3()}
    times = {name: per_call(cases) for name, cases in ways.items()}
    ratios = {name: taken / times["compiled rule"] for name, taken in times.items()}
    print(f"{RULE}: microseconds a call, and that over the compiled rule's")
    for name, taken in times.items():
        print(f"  {name:<14}{taken * 1e6:9.2f}{ratios[name]:9.2f}")
    return ratios["Python"] >= 1 / 5 and min(ratios["cedarpy"], ratios["Z3"]) >= 10


def bench_replay(machine: Machine) -> bool:
    def work(log: list[dict[str, Any]]) -> CheckedConversation:
        checked = CheckedConversation(0, 1, {})
        checker.check(read_messages(log), checked)
        return checked

    checker = ContractChecker(machine)
    costs = []
    print("Replay: turns, breaches, milliseconds a turn, and that over the shortest conversation's")
    for length in LENGTHS:
        log = list(messages(length // 3))
        checked = work(log)
        costs.append(seconds(partial(work, log), 2) / checked.moves)
        print(f"  {checked.moves:6}{len(checked.breaches):6}{costs[-1] * 1e3:9.3f}{costs[-1] / costs[0]:9.2f}")
    return costs[-1] <= 1.5 * costs[0]


def main() -> None:
    benches = {"rule": bench_rule, "replay": bench_replay}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benches)
    only = parser.parse_args().only
    machine = Machine(read_program(SPEC))
    missed = [name for name, bench in benches.items() if only in (None, name) and not bench(machine)]
    if missed:
        sys.exit(f"missed its target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
