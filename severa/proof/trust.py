"""The trusted list: what a proof takes on faith."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from severa.lang import tree as t
    from severa.lang.program import Program


@dataclass(frozen=True)
class Trusted:
    name: str
    kind: str
    """One of: extern, axiom, abstract (a ghost function that only externs and axioms describe)."""
    declaration: str

    def to_json(self) -> dict[str, str]:
        return dict(vars(self))


def trusted_list(program: Program) -> list[Trusted]:
    # A cached result holds `Trusted` items, and is read without the front end.
    from severa.lang.printer import show
    from severa.proof.admission import is_trusted

    return [Trusted(d.name, _kind(d), show(replace(d, doc=""))) for d in program.written if is_trusted(d)]


def _kind(d: t.Declaration) -> str:
    return next(filter(d.has, ("extern", "axiom")), "abstract")
