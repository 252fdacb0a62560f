"""τ² conversations that succeed, and copies of them with one wrong write. The wrong writes are drawn at random."""

import json
from dataclasses import replace

from severa.conversations.formats.messages import read_messages
from severa.conversations.transcript import TranscriptEntry
from severa.models.chat import Call
from tests.domains.tau2.calls import CALLS
from tests.domains.tau2.data import all_tasks, environment, rows

KINDS = ("wrong argument", "another write", "extra write", "repeated write")
_TRIES = 60


class Opaque:
    """An environment whose worlds do not show their state."""

    replayable = True

    def __init__(self, inner):
        self.inner = inner

    def start(self, task):
        world = self.inner.start(task)
        return type("World", (), {"call": staticmethod(world.call), "score": staticmethod(world.score)})()


def successes(domain):
    """The recorded conversations that score 1 on today's tasks, each with its task."""
    tau2, found = environment(domain), []
    tasks = all_tasks(tau2)
    for row in rows(domain, "trajectories.jsonl"):
        if row["db_match_current"]:
            task = tasks[str(row["task_id"])]
            entries, _, world = played(tau2, task, read_messages(row["messages"]))
            if world.score([entry.move for entry in entries if isinstance(entry.move, str)]) == 1:
                found.append((task, entries))
    return found


def played(tau2, task, entries):
    """The entries with the replies that they really get; the state before each and after the last; and the world."""
    world, done = tau2.start(task), []
    states = [world.state()]
    for position, entry in enumerate(entries):
        reply = world.call(entry.move) if isinstance(entry.move, Call) else None
        done.append(
            TranscriptEntry(position, entry.move, reply.text, reply.error)
            if reply
            else replace(entry, position=position)
        )
        states.append(world.state())
    return done, states, world


def planted(domain, task, entries, kind, rng):
    """A copy with one wrong write, and its position; or None if none of that kind could be drawn.

    The write must succeed, change the database, and have another effect than any reference call would have had.
    """
    tau2 = environment(domain)
    _, states, _ = played(tau2, task, entries)
    writes = [place for place in range(len(entries)) if states[place] != states[place + 1]]
    if kind != "extra write" and not writes:
        return None
    for _ in range(_TRIES):
        place = rng.randrange(1, len(entries) + 1) if kind == "extra write" else rng.choice(writes)
        own, replaces = entries[min(place, len(entries) - 1)].move, kind in KINDS[:2]
        place = rng.randint(place + 1, len(entries)) if kind == "repeated write" else place
        before = [entry.move for entry in entries[:place] if isinstance(entry.move, Call)]
        calls = CALLS[domain](_after(tau2, task, before).tools.db, _customer(tau2, task, entries, rng), rng)
        call = calls.mutated(own) if kind == KINDS[0] else own if kind == KINDS[3] else calls.write()
        world = _after(tau2, task, before)
        if world.call(call).error or (state := world.state()) == states[place]:
            continue
        # A second booking or certificate has the effect of the first made again, and is wrong all the same.
        rights = task.reference if kind != KINDS[3] else [one for one in task.reference if one.name != call.name]
        if all(_after(tau2, task, [*before, right]).state() != state for right in rights):
            return played(tau2, task, [*entries[:place], TranscriptEntry(0, call), *entries[place + replaces :]])[
                0
            ], place
    return None


def disturbed(domain, task, entries, rng):
    """A copy that is as right: with a write that fails and, if the result is the same, its writes in another order."""
    tau2 = environment(domain)
    _, states, _ = played(tau2, task, entries)
    writes = [place for place in range(len(entries)) if states[place] != states[place + 1]]
    moved = dict(zip(writes, rng.sample(writes, len(writes)), strict=True))
    shuffled = [entries[moved.get(place, place)] for place in range(len(entries))]
    entries = shuffled if played(tau2, task, shuffled)[1][-1] == states[-1] else [*entries]
    name = "cancel_pending_order" if domain == "retail" else "cancel_reservation"
    entries.insert(rng.randint(1, len(entries)), TranscriptEntry(0, Call(name, "{}")))
    return played(tau2, task, entries)[0]


def _after(tau2, task, calls):
    world = tau2.start(task)
    for call in calls:
        world.call(call)
    return world


def _customer(tau2, task, entries, rng):
    text = json.dumps([task.scenario, *(entry.reply for entry in entries[:12])])
    users = tau2.tables["users"]
    return next((word for word in text.replace("\\", '"').split('"') if word in users), None) or rng.choice([*users])
