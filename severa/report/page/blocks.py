"""What a page is made of. Every string in a block is plain text, which the templates escape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from severa.errors import BundleError
from severa.report.page.charts import Chart

Tone = Literal["good", "warn", "bad", "plain"]
Progress = Callable[[str], None]

MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What comes of reading JSON that has another shape than severa gave it."""
MOST_ROWS = 100
ROOM = 4_000_000
"""The characters that one list of runs or graphs, or the candidates' texts, may take."""


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bar:
    text: str
    share: float
    tone: Tone = "plain"


@dataclass(frozen=True)
class Note:
    """Words between backticks are set as code."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Code:
    text: str
    label: str = ""


Cell = str | Badge | Bar | Code


@dataclass(frozen=True)
class Table:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    words: int = 1
    """How many columns hold words. The others hold numbers."""


@dataclass(frozen=True)
class Charts:
    charts: Sequence[Chart | None]


@dataclass(frozen=True)
class Mark:
    """A finding at one place: a rejection, a breach, a first error, a verifier's message."""

    label: str
    tone: Tone
    rule: str = ""
    text: str = ""
    details: Sequence[Code] = ()


@dataclass
class Turn:
    number: str
    who: str
    text: str
    tool: str = ""
    failed: bool = False
    before: list[Mark | Fold] = field(default_factory=list)
    after: list[Mark] = field(default_factory=list)
    first_error: bool = False


@dataclass(frozen=True)
class Shape:
    """An element of a picture, whose tag and attributes are from an allow-list."""

    tag: str
    attributes: dict[str, str]
    text: str
    children: Sequence[Shape]


@dataclass(frozen=True)
class Fold:
    title: str
    blocks: Sequence[Block]
    badges: Sequence[Badge] = ()
    gist: str = ""
    open: bool = False


Block = Note | Code | Table | Charts | Mark | Turn | Shape | Fold


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Clause:
    words: str
    code: str
    said: str = ""
    """By its author. Nothing checks that these words say what the code does."""


@dataclass(frozen=True)
class Guarantee:
    standing: Literal["proved", "changed", "unproved", "unknown"]
    statement: str
    agent: str = ""
    task: str = ""
    requires: Sequence[Clause] = ()
    ensures: Sequence[Clause] = ()
    trusted: Sequence[tuple[str, Clause]] = ()
    also: str = ""
    """What is trusted beside the list."""


@dataclass
class Part:
    """The report of one bundle or file."""

    kind: str
    place: str
    headline: str
    tone: Tone
    guarantee: Guarantee
    formula: str = ""
    tiles: list[Tile] = field(default_factory=list)
    notices: list[Note] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @contextmanager
    def section(self, title: str) -> Iterator[list[Block]]:
        """Yields a list to fill. A damaged record costs only the rest of its section."""
        blocks: list[Block] = []
        try:
            yield blocks
        except (BundleError, *MISSHAPEN) as error:
            self.notices.append(Note(f"The record is damaged, so “{title}” is not complete: {damage(error)}.", "warn"))
        if blocks := [block for block in blocks if not _is_empty(block)]:
            self.sections.append(Section(title, blocks))


def damage(error: Exception) -> str:
    """What one of `MISSHAPEN` says of the JSON."""
    return f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else str(error).partition("\n")[0][:200]


def within_room(folds: Iterable[Fold]) -> list[Fold]:
    """The first of them, as many as fit."""
    taken, left = [], ROOM
    for fold in folds:
        taken.append(fold)
        if (left := left - len(repr(fold))) < 0:
            break
    return taken


def _is_empty(block: Block) -> bool:
    return (isinstance(block, Table) and not block.rows) or (isinstance(block, Charts) and not any(block.charts))
