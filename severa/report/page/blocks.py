"""What a page is made of. Every string in a block is plain text, which the templates escape.

`templates/blocks.html` chooses how to draw a block by the name of its class.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from severa.errors import BundleError
from severa.report.page.charts import Chart

Tone = Literal["good", "warn", "bad", "plain"]

MALFORMED_JSON = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What comes of reading JSON that has another shape than severa gave it."""
MAX_ROWS = 100
"""How many rows of a table are shown."""
ROOM = 4_000_000
"""The characters that one list of runs or graphs, or the candidates' texts, may take."""


@dataclass(frozen=True)
class Tile:
    """A headline number, at the top of a part."""

    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Badge:
    """A short label in colour."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bar:
    """A table's cell that draws a share from 0 to 1 beside its text."""

    text: str
    share: float
    tone: Tone = "plain"


@dataclass(frozen=True)
class Note:
    """A paragraph. Words between backticks are set as code."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Code:
    """Preformatted text."""

    text: str
    label: str = ""


Cell = str | Badge | Bar | Code


@dataclass(frozen=True)
class TableBlock:
    """A table. One with no rows is left out."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1
    """How many columns, from the left, hold text. The others hold numbers."""


@dataclass(frozen=True)
class Charts:
    """Charts side by side. None stands for one that had nothing to draw."""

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
class TurnBlock:
    """One step of a run, with the marks that stand before and after it."""

    number: str
    who: str
    text: str
    tool: str = ""
    failed: bool = False
    before: list[Mark | FoldBlock] = field(default_factory=list)
    after: list[Mark] = field(default_factory=list)
    first_error: bool = False


@dataclass(frozen=True)
class SvgElement:
    """An element of a picture, whose tag and attributes are from an allow-list."""

    tag: str
    attributes: dict[str, str]
    text: str
    children: Sequence[SvgElement]


@dataclass(frozen=True)
class FoldBlock:
    """Blocks that a click opens. Its title, badges and gist always show."""

    title: str
    blocks: Sequence[Block]
    badges: Sequence[Badge] = ()
    gist: str = ""
    open: bool = False


Block = Note | Code | TableBlock | Charts | Mark | TurnBlock | SvgElement | FoldBlock


@dataclass(frozen=True)
class PageSection:
    """Blocks under a heading, to which the top of the part links."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class WordedClause:
    """A clause, or an item of the trusted list: a reading in words, if it has one, and its own text."""

    words: str
    code: str
    said: str = ""
    """What its author says of it. Nothing checks that these words say what the code does."""


@dataclass(frozen=True)
class Guarantee:
    """What is promised of a part's agent, if anything, and what that rests on."""

    standing: Literal["proved", "changed", "unproved", "unknown"]
    statement: str
    agent: str = ""
    task: str = ""
    requires: Sequence[WordedClause] = ()
    ensures: Sequence[WordedClause] = ()
    trusted: Sequence[tuple[str, WordedClause]] = ()
    also: str = ""
    """What is trusted beside the list."""


@dataclass
class ReportPart:
    """The report of one bundle or file."""

    kind: str
    place: str
    headline: str
    tone: Tone
    guarantee: Guarantee
    formula: str = ""
    tiles: list[Tile] = field(default_factory=list)
    notices: list[Note] = field(default_factory=list)
    sections: list[PageSection] = field(default_factory=list)

    @contextmanager
    def section(self, title: str) -> Iterator[list[Block]]:
        """Yield a list to fill with a section's blocks. A damaged record costs only the rest of its section."""
        blocks: list[Block] = []
        try:
            yield blocks
        except (BundleError, *MALFORMED_JSON) as error:
            self.notices.append(
                Note(f"The record is damaged, so “{title}” is not complete: {describe_damage(error)}.", "warn")
            )
        shown = [block for block in blocks if not _is_empty(block)]
        if shown:
            self.sections.append(PageSection(title, shown))


def describe_damage(error: Exception) -> str:
    """Word what one of the errors in `MALFORMED_JSON` says of the JSON."""
    if isinstance(error, KeyError):
        return f"it has no `{error.args[0]}`"
    return str(error).partition("\n")[0][:200]


def within_room(folds: Iterable[FoldBlock]) -> list[FoldBlock]:
    """Take folds until they have used up `ROOM`."""
    taken = []
    room = ROOM
    for fold in folds:
        taken.append(fold)
        room -= len(repr(fold))  # about as long as its HTML
        if room < 0:
            break
    return taken


def _is_empty(block: Block) -> bool:
    if isinstance(block, TableBlock):
        return not block.rows
    return isinstance(block, Charts) and not any(block.charts)
