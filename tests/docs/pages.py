"""The manual's pages, and the fenced blocks in them."""

import re
from typing import NamedTuple

from tests.support import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*/*.md"), *ROOT.glob("programs/*/README.md")])
FENCE = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```", re.M | re.S)


class Block(NamedTuple):
    language: str
    file: str
    text: str


def blocks(page, language=None):
    found = FENCE.findall((ROOT / page).read_text(encoding="utf-8"))
    return [Block(*parts) for parts in found if language in (None, parts[0])]


def block(page, language, holding=""):
    """The text of the page's first block in this language that holds these words."""
    return next(one.text for one in blocks(page, language) if holding in one.text)


def prose(page, code=False):
    """Without its blocks, and without its words in backticks unless `code`."""
    text = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    return text if code else re.sub(r"`[^`]*`", "", text)
