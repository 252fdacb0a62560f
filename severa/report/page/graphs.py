"""Reasoning graphs. A picture is taken apart, and only the shapes that severa draws are put back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from severa.learn.prune_traces.picture import draw
from severa.learn.prune_traces.pruning import prune
from severa.report.page.blocks import Code, Fold, Guarantee, Note, Part, Shape, within_room
from severa.report.page.words import clip, count, line

LARGEST_PICTURE, LONGEST_THOUGHT, DEEPEST = 2_000_000, 100_000, 4
_TAGS = {"svg", "g", "title", "rect", "circle", "path", "text"}
_ATTRIBUTES = {
    *("x", "y", "cx", "cy", "r", "d", "width", "height", "viewBox", "role", "fill", "stroke", "stroke-width"),
    *("font-family", "font-size", "font-weight", "text-anchor", "text-decoration"),
}
_VALUE = re.compile(r"[\w#. -]*", re.ASCII)
_NO_AGENT = Guarantee(
    "unknown", "These are pictures of reasoning. They come from no agent, so no guarantee goes with them."
)


def part(place: str, pictures: Sequence[Path]) -> Part:
    found = Part("reasoning", place, count(len(pictures), "reasoning graph"), "plain", _NO_AGENT)

    def folds() -> Iterator[Fold]:
        for path in pictures:
            try:
                if path.stat().st_size > LARGEST_PICTURE:
                    raise ValueError(f"it is over {LARGEST_PICTURE:,} bytes")
                yield _fold(path.stem, _parsed(path.read_text(encoding="utf-8-sig")), open=path == pictures[0])
            except (OSError, ValueError, ElementTree.ParseError) as error:
                yield Fold(
                    path.stem,
                    [Note(f"This picture cannot be shown: {line(str(error))}.", "warn")],
                    gist="cannot be shown",
                )

    with found.section("Graphs") as blocks:
        shown = within_room(folds())
        blocks += [Note(f"These are the first {len(shown):,}.")] * (len(shown) < len(pictures))
        blocks += shown
    return found


def reasoning(thought: str, reply: str) -> Fold:
    """What a model thought, and what `severa prune traces` would cut of it."""
    text = Code(clip(thought, 4_000))
    if len(thought) > LONGEST_THOUGHT:
        return Fold("Reasoning", [text], gist=line(thought))
    picture = _parsed(draw(prune(thought, answer=reply), "What pruning would cut"))
    return Fold("Reasoning", [text, picture], gist=line(thought))


def _fold(title: str, picture: Shape, *, open: bool) -> Fold:
    captions = [shape.text for shape in picture.children if shape.tag == "text"]
    return Fold(title, [picture], gist=line("".join(captions[1:2])), open=open)


def _parsed(svg: str) -> Shape:
    if "<!" in svg:  # entities can make a small file huge
        raise ValueError("it holds a declaration")
    shapes = _shapes([ElementTree.fromstring(svg)], DEEPEST)
    if [shape.tag for shape in shapes] != ["svg"]:
        raise ValueError("it is not SVG")
    return shapes[0]


def _shapes(elements: Sequence[ElementTree.Element], depth: int) -> list[Shape]:
    found = []
    for element in elements if depth else ():
        if (tag := element.tag.rpartition("}")[2]) in _TAGS:
            own = {name: value for name, value in element.items() if name in _ATTRIBUTES and _VALUE.fullmatch(value)}
            found.append(Shape(tag, own, (element.text or "").strip(), _shapes(list(element), depth - 1)))
    return found
