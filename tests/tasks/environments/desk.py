"""A user's own environment, for programs/desk, and models for it."""

import json

from severa.models.chat import Call
from severa.tasks.environments.interface import Task, ToolReply

ORDERS = {"A": True, "B": True, "C": False, "D": True, "E": True}
"""Whether each is pending, and so may be cancelled."""
SPLITS = {"train": "D", "validation": "E", "test": "ABC"}


class Desk:
    name = "desk"
    replayable = True

    def tasks(self, split):
        return [Task(id, f"You want order {id} cancelled.", needs_write=ORDERS[id]) for id in SPLITS[split]]

    def start(self, task):
        return Visit(task.id)


class Visit:
    def __init__(self, order):
        self.order, self.cancelled = order, set()

    def call(self, call: Call):
        id = json.loads(call.arguments).get("id")
        if call.name == "SignIn":
            return ToolReply("ann")
        if call.name == "HandOver":
            return ToolReply("", done=True)
        if id not in ORDERS:
            return ToolReply("no such order", error=True)
        if call.name == "Cancel":
            self.cancelled.add(id)
        return ToolReply(json.dumps({"owner": "ann", "pending": ORDERS[id]}), critique=int(id == self.order))

    def customer(self):
        return Caller(self.order)

    def score(self, said):
        return float(self.cancelled == ({self.order} if ORDERS[self.order] else set()))

    def measures(self):
        return {"cancelled": len(self.cancelled)}


class Caller:
    def __init__(self, order):
        self.lines = iter([f"Cancel {order}"])

    def reply(self, said):
        return next(self.lines, None)


def eager(instructions, history):
    """Proposes all its calls together, and cancels whatever it is asked to."""
    id = history[0].outcome.text[-1]
    if history[-1].action.constructor == "Cancel":
        return {"kind": "Say", "text": "Done."}
    if len(history) > 1:
        return {"kind": "Cancel", "id": id}
    return [{"kind": "SignIn", "email": "ann@example.com"}, {"kind": "LookUp", "id": id}]


def customer(prompt):
    return "Thanks. ###STOP###" if "Done." in prompt else f"Please cancel {prompt.split('You want order ')[1][0]}"
