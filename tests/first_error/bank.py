"""A user's environment with writes that commute, that must come in order, and that can be undone."""

import json

from severa.conversations.transcript import TranscriptEntry
from severa.models.chat import Call
from severa.tasks.environments.interface import Task, ToolReply


def call(name, **arguments):
    return Call(name, json.dumps(arguments))


LOGIN, READ, CLOSE = call("login"), call("read"), call("close")
PAY, MOVE = call("pay", amount=10), call("move", to="Oslo")
TASK = Task("t", reference=(LOGIN, PAY, MOVE, CLOSE))


class Account:
    def __init__(self):
        self.known, self.record = False, {"balance": 0, "city": "Rome", "closed": False}

    def call(self, call):
        arguments = json.loads(call.arguments)
        self.known |= call.name == "login"
        if not self.known or (self.record["closed"] and call.name != "read") or call.name == "fail":
            return ToolReply("Error: refused", error=True)
        self.record["balance"] += arguments.get("amount", 0)
        self.record["city"] = arguments.get("to", self.record["city"])
        self.record["closed"] |= call.name == "close"
        return ToolReply("ok")

    def score(self, said):
        return float(self.record == {"balance": 10, "city": "Oslo", "closed": True})


class ShownAccount(Account):
    def state(self):
        return self.record


class Bank:
    name = "bank"
    replayable = True

    def __init__(self, world=ShownAccount):
        self.world = world

    def tasks(self, split):
        return [TASK] * (split == "test")

    def start(self, task):
        return self.world()


def entries(*calls):
    """The calls after a log-in, which is at position 0, and then a farewell."""
    world, moves = Account(), [LOGIN, *calls]
    replies = [world.call(move) for move in moves]
    made = [TranscriptEntry(place, moves[place], reply.text, reply.error) for place, reply in enumerate(replies)]
    return [*made, TranscriptEntry(len(made), "Bye.")]
