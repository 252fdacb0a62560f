"""Reasoning graphs. A picture is taken apart, and only the shapes that severa draws are put back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from severa.learn.prune_traces.picture import draw
from severa.learn.prune_traces.pruning import prune
from severa.report.page.blocks import Block, Code, FoldBlock, Guarantee, Note, ReportPart, SvgElement, within_room
from severa.report.page.formatting import clip, count, line

_MAX_PICTURE_BYTES = 2_000_000
_MAX_REASONING_CHARS = 100_000
_MAX_DEPTH = 4
_TAGS = {"svg", "g", "title", "rect", "circle", "path", "text"}
_ATTRIBUTES = {
    *("x", "y", "cx", "cy", "r", "d", "width", "height", "viewBox", "role", "fill", "stroke", "stroke-width"),
    *("font-family", "font-size", "font-weight", "text-anchor", "text-decoration"),
}
_VALUE = re.compile(r"[\w#. -]*", re.ASCII)
_NO_AGENT = Guarantee(
    "unknown", "These are pictures of reasoning. They come from no agent, so no guarantee goes with them."
)


def graphs_part(place: str, pictures: Sequence[Path]) -> ReportPart:
    """Report on the pictures that `severa prune traces` drew."""
    part = ReportPart("reasoning", place, count(len(pictures), "reasoning graph"), "plain", _NO_AGENT)
    with part.section("Graphs") as blocks:
        shown = within_room(_picture_fold(path, open=path == pictures[0]) for path in pictures)
        if len(shown) < len(pictures):
            blocks.append(Note(f"These are the first {len(shown):,}."))
        blocks += shown
    return part


def reasoning_fold(reasoning: str, reply: str) -> FoldBlock:
    """Show what a model thought, and what `severa prune traces` would cut of it."""
    blocks: list[Block] = [Code(clip(reasoning, 4_000))]
    if len(reasoning) <= _MAX_REASONING_CHARS:
        blocks.append(_parse_svg(draw(prune(reasoning, answer=reply), "What pruning would cut")))
    return FoldBlock("Reasoning", blocks, gist=line(reasoning))


def _picture_fold(path: Path, *, open: bool) -> FoldBlock:
    try:
        if path.stat().st_size > _MAX_PICTURE_BYTES:
            raise ValueError(f"it is over {_MAX_PICTURE_BYTES:,} bytes")
        picture = _parse_svg(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, ElementTree.ParseError) as error:
        note = Note(f"This picture cannot be shown: {line(str(error))}.", "warn")
        return FoldBlock(path.stem, [note], gist="cannot be shown")
    texts = [element.text for element in picture.children if element.tag == "text"]
    subtitle = texts[1] if len(texts) > 1 else ""
    return FoldBlock(path.stem, [picture], gist=line(subtitle), open=open)


def _parse_svg(svg: str) -> SvgElement:
    if "<!" in svg:  # entities can make a small file huge
        raise ValueError("it holds a declaration")
    roots = _allowed_elements([ElementTree.fromstring(svg)], _MAX_DEPTH)
    if [root.tag for root in roots] != ["svg"]:
        raise ValueError("it is not SVG")
    return roots[0]


def _allowed_elements(elements: Sequence[ElementTree.Element], depth: int) -> list[SvgElement]:
    """The elements, to this depth, less every tag, attribute and value that is not on the allow-lists."""
    if depth == 0:
        return []
    allowed = []
    for element in elements:
        tag = element.tag.rpartition("}")[2]  # without its namespace
        if tag not in _TAGS:
            continue
        attributes = {name: value for name, value in element.items() if name in _ATTRIBUTES and _VALUE.fullmatch(value)}
        children = _allowed_elements(list(element), depth - 1)
        allowed.append(SvgElement(tag, attributes, (element.text or "").strip(), children))
    return allowed
