"""A bundle's `playbooks.json`. People edit it, so a fault is named with its place."""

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

MOST_BULLETS = 10_000

_KINDS = {str: "text", int: "a whole number, 0 or more", list: "a list", dict: "an object"}
Value = TypeVar("Value", str, int, list[Any], dict[str, Any])


def playbooks_json(playbooks: Playbooks) -> dict[str, Any]:
    return {"format": PLAYBOOKS_FORMAT, "sites": {site: playbook.to_json() for site, playbook in playbooks.items()}}


def playbooks_from(found: Mapping[str, Any], sites: Collection[str], file: str) -> dict[str, Playbook]:
    """`sites` are those at which the program calls a language model."""
    format = found.get("format")
    if type(format) is int and format > PLAYBOOKS_FORMAT:
        raise BundleError(f"{file} has format {format}, from a later severa\n  help: upgrade severa")
    if format != PLAYBOOKS_FORMAT:
        raise BundleError(f"{file}: `format` should be {PLAYBOOKS_FORMAT}")
    table = _field(_object(found, ("format", "sites"), file), "sites", dict[str, Any](), file)
    for site in table:
        if site not in sites:
            known = f"the sites are {', '.join(f'`{name}`' for name in sites) or 'none'}"
            help = suggestion(site[:80], sites, known)
            raise BundleError(f"{file}: no language model is called at `{site[:80]}`\n  help: {help}")
    return {site: _playbook(entry, f"{file}: at `{site}`") for site, entry in table.items()}


def _playbook(given: object, place: str) -> Playbook:
    entry = _object(given, [field.name for field in fields(Playbook)], place)
    listed = _field(entry, "bullets", list[Any](), place)
    if len(listed) > MOST_BULLETS:
        raise BundleError(f"{place}: there are more than {MOST_BULLETS:,} bullets")
    read = [_bullet(one, f"{place}, bullet {number}") for number, one in enumerate(listed, 1)]
    numbers = [int(found[0]) for bullet in read if (found := re.search(r"[0-9]{1,9}$", bullet.id[-10:]))]
    issued, bullets = max([_field(entry, "issued", 0, place), *numbers]), dict[str, Bullet]()
    for bullet in read:
        if not bullet.id or bullet.id in bullets:  # it was written or copied by hand
            issued += 1
            bullet = replace(bullet, id=bullet_id(bullet.section, issued))
        if bullet.text:
            bullets[bullet.id] = bullet
    playbook = Playbook(_field(entry, "instructions", "", place).strip(), tuple(bullets.values()), issued)
    if len(playbook.text) > MOST_CHARACTERS:
        raise BundleError(f"{place}: the advice is longer than {MOST_CHARACTERS:,} characters")
    return playbook


def _bullet(given: object, place: str) -> Bullet:
    entry = _object({"text": given} if isinstance(given, str) else given, [f.name for f in fields(Bullet)], place)
    id, section, text = (_field(entry, name, "", place).strip() for name in ("id", "section", "text"))
    return Bullet(id, section_named(section), text, *(_field(entry, name, 0, place) for name in ("helpful", "harmful")))


def _object(given: object, names: Collection[str], place: str) -> Mapping[str, Any]:
    if not isinstance(given, dict):
        raise BundleError(f"{place}: this should be an object")
    entry = {name.lower(): value for name, value in given.items()}
    for name in entry:
        if name not in names:
            known = f"the keys here are {', '.join(f'`{one}`' for one in names)}"
            raise BundleError(f"{place}: there is no key `{name[:80]}`\n  help: {suggestion(name[:80], names, known)}")
    return entry


def _field(entry: Mapping[str, Any], name: str, default: Value, place: str) -> Value:
    value: Value = default if entry.get(name) is None else entry[name]
    if type(value) is not type(default) or (isinstance(value, int) and not 0 <= value < 2**53):
        raise BundleError(f"{place}: `{name}` should be {_KINDS[type(default)]}")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise BundleError(f"{place}: `{name}` holds half of a surrogate pair, which is not text")
    return value
