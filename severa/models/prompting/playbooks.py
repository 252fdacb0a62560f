"""Playbooks: advice that is added to the prompt at a call site. It is data, and no proof depends on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from severa.models.prompting.framing import framing_of, with_framing
from severa.models.wrapper import wrap_models
from severa.runtime.model import Model, Request

PLAYBOOKS_FORMAT = 1
MOST_CHARACTERS = 1_000_000
"""The limit on the length of one site's advice."""

SECTIONS = {
    "strategies": ("str", "Strategies and insights"),
    "formulas": ("calc", "Formulas and calculations"),
    "templates": ("code", "Code snippets and templates"),
    "mistakes": ("err", "Common mistakes to avoid"),
    "heuristics": ("prob", "Problem-solving heuristics"),
    "clues": ("ctx", "Context clues and indicators"),
    "others": ("misc", "Other advice"),
}
"""The sections of a playbook, as in ACE, each with the start of its bullets' ids and its heading."""


@dataclass(frozen=True)
class Bullet:
    """One piece of advice, with how often a reflector found that it had helped, or done harm."""

    id: str
    section: str
    text: str
    helpful: int = 0
    harmful: int = 0

    def __str__(self) -> str:
        """Show the bullet as a reflector sees it.

        >>> print(Bullet("calc-00007", "formulas", "advice text", helpful=3))
        [calc-00007] helpful=3 harmful=0 :: advice text
        """
        return f"[{self.id}] helpful={self.helpful} harmful={self.harmful} :: {self.text}"


@dataclass(frozen=True)
class Playbook:
    """The advice for one call site."""

    instructions: str = ""
    """Free text, which GEPA rewrites as a whole."""
    bullets: tuple[Bullet, ...] = ()
    """What ACE adds to and prunes, oldest first."""
    issued: int = 0
    """The number in the last id that was given out. No id is used twice."""

    @cached_property
    def text(self) -> str:
        """What is added to the prompt. It has no ids or counters, so it changes only when the advice does."""
        parts = [self.instructions]
        for section, (_, heading) in SECTIONS.items():
            if lines := [f"- {bullet.text}" for bullet in self.bullets if bullet.section == section]:
                parts.append("\n".join([f"{heading}:", *lines]))
        return "\n\n".join(filter(None, parts))

    @property
    def tokens(self) -> int:
        """The length of the text, by an estimate that needs no tokenizer: four bytes to a token."""
        return (len(self.text.encode(errors="replace")) + 3) // 4

    def adding(self, section: str, text: str, helpful: int = 0, harmful: int = 0) -> Playbook:
        """A copy with one more bullet."""
        section = section_named(section)
        bullet = Bullet(bullet_id(section, self.issued + 1), section, text, helpful, harmful)
        return Playbook(self.instructions, (*self.bullets, bullet), self.issued + 1)

    def to_json(self) -> dict[str, Any]:
        bullets = [dict(vars(bullet)) for bullet in self.bullets]
        return {"instructions": self.instructions, "bullets": bullets, "issued": self.issued}


Playbooks = Mapping[str, Playbook]
"""A bundle's playbooks, by call site."""


def bullet_id(section: str, number: int) -> str:
    """The id of a bullet, such as `calc-00007`."""
    prefix, _ = SECTIONS[section]
    return f"{prefix}-{number:05}"


def section_named(name: str) -> str:
    """Find a section by its name or its heading, in any letter case. Any other is `others`."""
    wanted = " ".join(name.lower().replace("_", " ").split())
    for section, (_, heading) in SECTIONS.items():
        if wanted in (section, heading.lower()):
            return section
    return "others"


def with_playbooks(models: Mapping[str, Model], playbooks: Playbooks) -> dict[str, Model]:
    """Wrap the models so that they are given each site's advice when they are asked there."""
    advice = {site: playbook.text for site, playbook in playbooks.items() if playbook.text}

    def add_advice(model: Model, request: Request) -> object:
        framing = replace(framing_of(request), advice=advice.get(request.site, ""))
        return model.sample(with_framing(request, framing))

    return wrap_models(models, add_advice) if advice else dict(models)
