"""The program in a model's reply."""

import re

_FENCE = re.compile(r"^ *```.*\n?", re.MULTILINE)


def last_code_block(reply: str) -> str:
    """A reply with no fence is taken whole, and a block that is not closed runs to the end."""
    blocks = _FENCE.split(reply)[1::2]
    return blocks[-1] if blocks else reply
