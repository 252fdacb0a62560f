"""Changes to a playbook's bullets. A model proposes them, and plain code makes them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from severa.learn.prompts.reflector import Unusable, object_in
from severa.models.prompting.playbooks import Playbook

_LISTED = re.compile(r"^[ \t]*+(?:[-*•]|\d+[.)])[ \t]++(\S.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    add: tuple[tuple[str, str], ...] = ()
    """Each a section and a text."""
    update: Mapping[str, str] = field(default_factory=dict)
    """New texts, by id."""
    delete: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        return [
            *(f"- add to {section}: {text}" for section, text in self.add),
            *(f"- update {id}: {text}" for id, text in self.update.items()),
            *(f"- delete {id}" for id in self.delete),
        ]


def read_edit(reply: str) -> Edit:
    """From JSON, or from a plain list, which is what a small model writes where no schema binds it."""
    if (found := object_in(reply, ("add", "update", "delete"))) is None:
        if "{" in reply or not (listed := _LISTED.findall(reply)):
            raise Unusable("the reply is not a JSON object with `add`")
        found = {"add": listed}
    match [[] if found.get(key) is None else found[key] for key in ("add", "update", "delete")]:
        case [list(add), list(update), list(delete)]:
            added = [{"text": entry} if isinstance(entry, str) else entry for entry in add]
            return Edit(
                tuple((str(entry.get("section")), text) for entry in added if (text := _text(entry, "text"))),
                {_text(entry, "id"): text for entry in update if (text := _text(entry, "text"))},
                tuple(_text({"id": id}, "id") for id in delete),
            )
    raise Unusable("`add`, `update` and `delete` must be lists")


def tagged(playbook: Playbook, helpful: Iterable[str], harmful: Iterable[str]) -> Playbook:
    """Every tag counts, however many a bullet gets in one batch. Unknown ids change nothing."""
    good, bad = Counter(helpful), Counter(harmful)
    bullets = (replace(b, helpful=b.helpful + good[b.id], harmful=b.harmful + bad[b.id]) for b in playbook.bullets)
    return replace(playbook, bullets=tuple(bullets))


def applied(playbook: Playbook, edit: Edit) -> Playbook:
    """A text that the playbook has already is not added again. An updated bullet keeps its id and its counters."""
    bullets = {bullet.id: bullet for bullet in playbook.bullets if bullet.id not in edit.delete}
    for id, text in edit.update.items():
        if id in bullets and _plain(text) not in {_plain(bullet.text) for bullet in bullets.values()}:
            bullets[id] = replace(bullets[id], text=text)
    playbook, known = replace(playbook, bullets=tuple(bullets.values())), {_plain(b.text) for b in bullets.values()}
    for section, text in edit.add:
        if _plain(text) not in known:
            known.add(_plain(text))
            playbook = playbook.adding(section, text)
    return playbook


def within(playbook: Playbook, tokens: int) -> Playbook:
    """Evicts the bullets with the lowest `helpful - harmful` until the advice fits, and of equals the oldest.

    One that would not fit even alone goes first, or it would drive out all the others.
    """
    if playbook.tokens <= tokens:
        return playbook
    fitting = [bullet for bullet in playbook.bullets if replace(playbook, bullets=(bullet,)).tokens <= tokens]
    playbook = replace(playbook, bullets=tuple(fitting))
    for weakest in sorted(fitting, key=lambda bullet: bullet.helpful - bullet.harmful):
        if playbook.tokens <= tokens:
            break
        playbook = replace(playbook, bullets=tuple(bullet for bullet in playbook.bullets if bullet is not weakest))
    return playbook


def _text(entry: Any, key: str) -> str:
    if not (isinstance(entry, dict) and isinstance(entry.get(key), str)):
        raise Unusable(f"an entry has no `{key}` that is a string")
    return " ".join(entry[key].encode(errors="replace").decode().split())


def _plain(text: str) -> str:
    return text.casefold().rstrip(".!")
