"""Changes to a playbook's bullets. A model proposes them, and plain code makes them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from severa.learn.prompts.reflector import UnusableReplyError, json_object_in, valid_unicode
from severa.models.prompting.playbooks import Playbook

_OPERATIONS = ("add", "update", "delete")
_LIST_ITEM = re.compile(r"^[ \t]*+(?:[-*•]|\d+[.)])[ \t]++(\S.*)$", re.MULTILINE)


@dataclass(frozen=True)
class PlaybookEdit:
    """Bullets to add, to reword and to delete: ACE's delta update."""

    add: tuple[tuple[str, str], ...] = ()
    """Each a section and a text."""
    update: Mapping[str, str] = field(default_factory=dict)
    """New texts, by id."""
    delete: tuple[str, ...] = ()
    """Ids."""

    def lines(self) -> list[str]:
        """The edit as a list, for the reflector to read."""
        lines = [f"- add to {section}: {text}" for section, text in self.add]
        lines += [f"- update {id}: {text}" for id, text in self.update.items()]
        lines += [f"- delete {id}" for id in self.delete]
        return lines


def parse_edit(reply: str) -> PlaybookEdit:
    """Read an edit from JSON, or from a plain list, which is what a small model writes where no schema binds it."""
    operations = json_object_in(reply, _OPERATIONS)
    if operations is None:
        listed = _LIST_ITEM.findall(reply)
        if "{" in reply or not listed:  # a brace is of JSON that was cut off
            raise UnusableReplyError("the reply is not a JSON object with `add`")
        operations = {"add": listed}
    additions = _entries(operations, "add")
    updates = _entries(operations, "update")
    deletions = _entries(operations, "delete")

    add = []
    for addition in additions:
        entry = {"text": addition} if isinstance(addition, str) else addition
        if text := _string_field(entry, "text"):
            add.append((str(entry.get("section")), text))
    update = {}
    for entry in updates:
        if text := _string_field(entry, "text"):
            update[_string_field(entry, "id")] = text
    delete = [_string_field({"id": id}, "id") for id in deletions]
    return PlaybookEdit(tuple(add), update, tuple(delete))


def count_tags(playbook: Playbook, helpful: Iterable[str], harmful: Iterable[str]) -> Playbook:
    """Add to the counters of the bullets with these ids, once for each time an id comes. Unknown ids change nothing."""
    helped = Counter(helpful)
    misled = Counter(harmful)
    bullets = tuple(
        replace(bullet, helpful=bullet.helpful + helped[bullet.id], harmful=bullet.harmful + misled[bullet.id])
        for bullet in playbook.bullets
    )
    return replace(playbook, bullets=bullets)


def apply_edit(playbook: Playbook, edit: PlaybookEdit) -> Playbook:
    """Make an edit, but for any text that the playbook has already. An updated bullet keeps its id and its counters."""
    bullets = {bullet.id: bullet for bullet in playbook.bullets if bullet.id not in edit.delete}
    for id, text in edit.update.items():
        present = {_comparable(bullet.text) for bullet in bullets.values()}
        if id in bullets and _comparable(text) not in present:
            bullets[id] = replace(bullets[id], text=text)
    playbook = replace(playbook, bullets=tuple(bullets.values()))

    known = {_comparable(bullet.text) for bullet in playbook.bullets}
    for section, text in edit.add:
        if _comparable(text) not in known:
            known.add(_comparable(text))
            playbook = playbook.adding(section, text)
    return playbook


def evict_to_fit(playbook: Playbook, tokens: int) -> Playbook:
    """Evict the bullets with the lowest `helpful - harmful` until the advice fits, and of equals the oldest."""
    if playbook.tokens <= tokens:
        return playbook
    # One that would not fit even alone goes first, or it would drive out all the others.
    fitting = [bullet for bullet in playbook.bullets if replace(playbook, bullets=(bullet,)).tokens <= tokens]
    playbook = replace(playbook, bullets=tuple(fitting))
    for weakest in sorted(fitting, key=lambda bullet: bullet.helpful - bullet.harmful):
        if playbook.tokens <= tokens:
            break
        playbook = replace(playbook, bullets=tuple(bullet for bullet in playbook.bullets if bullet is not weakest))
    return playbook


def _entries(operations: Mapping[str, Any], name: str) -> list[Any]:
    entries = operations.get(name)
    if entries is None:
        return []
    if not isinstance(entries, list):
        raise UnusableReplyError("`add`, `update` and `delete` must be lists")
    return entries


def _string_field(entry: object, key: str) -> str:
    """An entry's string, on one line."""
    if not (isinstance(entry, dict) and isinstance(entry.get(key), str)):
        raise UnusableReplyError(f"an entry has no `{key}` that is a string")
    return " ".join(valid_unicode(entry[key]).split())


def _comparable(text: str) -> str:
    """A bullet's text without the differences that do not make it another bullet."""
    return text.casefold().rstrip(".!")
