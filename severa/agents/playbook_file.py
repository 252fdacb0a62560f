"""Reads and writes a bundle's `playbooks.json`. People edit it, so each error names its place in the file."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from severa.errors import BundleError
from severa.lang.source import suggestion
from severa.models.prompting.playbooks import (
    MOST_CHARACTERS,
    PLAYBOOKS_FORMAT,
    Bullet,
    Playbook,
    Playbooks,
    bullet_id,
    section_named,
)

MAX_BULLETS = 10_000
_MAX_COUNT = 2**53  # above this, not every reader of JSON keeps a whole number exact

_TYPE_NAMES = {str: "text", int: "a whole number, 0 or more", list: "a list", dict: "an object"}
_Value = TypeVar("_Value", str, int, list[Any], dict[str, Any])


def playbooks_to_json(playbooks: Playbooks) -> dict[str, Any]:
    """Return the file's contents for these playbooks, which are keyed by call site."""
    return {"format": PLAYBOOKS_FORMAT, "sites": {site: playbook.to_json() for site, playbook in playbooks.items()}}


def playbooks_from_json(found: Mapping[str, Any], sites: Collection[str], file: str) -> dict[str, Playbook]:
    """Read the playbooks in the contents of `file`. Raises `BundleError`.

    `sites` are those at which the program calls a language model.
    """
    format = found.get("format")
    if type(format) is int and format > PLAYBOOKS_FORMAT:
        raise BundleError(f"{file} has format {format}, from a later severa\n  help: upgrade severa")
    if format != PLAYBOOKS_FORMAT:
        raise BundleError(f"{file}: `format` should be {PLAYBOOKS_FORMAT}")
    top = _object(found, ("format", "sites"), file)
    table = _field(top, "sites", dict[str, Any](), file)
    for site in table:
        if site not in sites:
            known = f"the sites are {', '.join(f'`{name}`' for name in sites) or 'none'}"
            help = suggestion(site[:80], sites, known)
            raise BundleError(f"{file}: no language model is called at `{site[:80]}`\n  help: {help}")
    return {site: _playbook(entry, f"{file}: at `{site}`") for site, entry in table.items()}


def _playbook(given: object, place: str) -> Playbook:
    """Read one site's playbook. `place` starts each message about it."""
    entry = _object(given, [field.name for field in fields(Playbook)], place)
    listed = _field(entry, "bullets", list[Any](), place)
    if len(listed) > MAX_BULLETS:
        raise BundleError(f"{place}: there are more than {MAX_BULLETS:,} bullets")
    written = [_bullet(one, f"{place}, bullet {number}") for number, one in enumerate(listed, 1)]

    # A new id must be above every number in use, whatever the file says has been issued.
    issued = _field(entry, "issued", 0, place)
    for bullet in written:
        if number := re.search(r"[0-9]{1,9}$", bullet.id[-10:]):
            issued = max(issued, int(number[0]))
    bullets: dict[str, Bullet] = {}
    for bullet in written:
        if not bullet.id or bullet.id in bullets:  # it was written or copied by hand
            issued += 1
            bullet = replace(bullet, id=bullet_id(bullet.section, issued))
        if bullet.text:
            bullets[bullet.id] = bullet

    instructions = _field(entry, "instructions", "", place).strip()
    playbook = Playbook(instructions, tuple(bullets.values()), issued)
    if len(playbook.text) > MOST_CHARACTERS:
        raise BundleError(f"{place}: the advice is longer than {MOST_CHARACTERS:,} characters")
    return playbook


def _bullet(given: object, place: str) -> Bullet:
    """Read one bullet, which may be written as its bare text."""
    if isinstance(given, str):
        given = {"text": given}
    entry = _object(given, [field.name for field in fields(Bullet)], place)
    return Bullet(
        id=_field(entry, "id", "", place).strip(),
        section=section_named(_field(entry, "section", "", place).strip()),
        text=_field(entry, "text", "", place).strip(),
        helpful=_field(entry, "helpful", 0, place),
        harmful=_field(entry, "harmful", 0, place),
    )


def _object(given: object, names: Collection[str], place: str) -> Mapping[str, Any]:
    """Check that a value is an object with no keys but `names`, in any case, and return it with lower-case keys."""
    if not isinstance(given, dict):
        raise BundleError(f"{place}: this should be an object")
    entry = {name.lower(): value for name, value in given.items()}
    for name in entry:
        if name not in names:
            known = f"the keys here are {', '.join(f'`{one}`' for one in names)}"
            raise BundleError(f"{place}: there is no key `{name[:80]}`\n  help: {suggestion(name[:80], names, known)}")
    return entry


def _field(entry: Mapping[str, Any], name: str, default: _Value, place: str) -> _Value:
    """Return a field, which must have the type of `default`. That stands in for one that is absent or null."""
    value: _Value = default if entry.get(name) is None else entry[name]
    out_of_range = isinstance(value, int) and not 0 <= value < _MAX_COUNT
    if type(value) is not type(default) or out_of_range:
        raise BundleError(f"{place}: `{name}` should be {_TYPE_NAMES[type(default)]}")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise BundleError(f"{place}: `{name}` holds half of a surrogate pair, which is not text")
    return value
