"""Tells whose conversation a message belongs to, by the ids on it or in its `metadata`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from severa.conversations.message_fields import FREE_FORM, squashed

Id = str | int

_CONVERSATIONS = ("conversation", "thread", "chat", "dialogue", "dialog", "session")
"""An id of one of these names a conversation. The first that a log uses is taken."""
_PEOPLE = ("user", "customer", "account", "sender")
_EPISODES = ("trace", "run", "task", "episode", "ticket", "case")
"""An id of one of these may stand for a conversation, or change from turn to turn."""
_HOLDERS = frozenset(map(squashed, FREE_FORM))


def thread_ids(messages: Sequence[object]) -> list[Id | None]:
    """For each message, the conversation that it names."""
    ids = [_ids(message) for message in messages]
    kind = next((kind for kind in _CONVERSATIONS if any(kind in each for each in ids)), None)
    return [each.get(kind) if kind else None for each in ids]


def why_mixed(messages: Sequence[object]) -> str | None:
    """Why the messages may be of several conversations, in which one customer's sign-in would count for another."""
    threads = set(thread_ids(messages)) - {None}
    if len(threads) > 1:
        return "these messages name several conversations; give each conversation a row of its own"
    ids = [(str(message.get("role")), _ids(message)) for message in messages if isinstance(message, Mapping)]
    for kind in (*_PEOPLE, *(() if threads else _EPISODES)):
        # The agent may have a user id of its own.
        found = {(role if kind in _PEOPLE else "", each[kind]) for role, each in ids if kind in each}
        if len(found) > len({role for role, _ in found}):
            return (
                f"these messages have several {kind} ids, so they may be of several conversations; give each message "
                "the `conversation_id` of its own conversation"
            )
    return None


def _ids(message: object) -> dict[str, Id]:
    """By what they identify: `user_id`, `userId`, `user` and `user: {id: ...}` all give "user"."""
    if not isinstance(message, Mapping):
        return {}
    holders = [value for key, value in message.items() if squashed(key) in _HOLDERS and isinstance(value, Mapping)]
    found: dict[str, Id] = {}
    for key, value in (item for holder in (message, *holders) for item in holder.items()):
        id = value.get("id") if isinstance(value, Mapping) else value
        if isinstance(id, Id) and id != "":
            found.setdefault(squashed(key).removesuffix("uuid").removesuffix("id"), id)
    return found
