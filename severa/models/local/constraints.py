"""The shape of a local model's reply: a block of reasoning, if it reasons, and then an answer that fits the prompt.

Decoding is constrained to that shape by an llguidance grammar, in its Lark syntax.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from typing import Any, NamedTuple

from severa.models.chat import Prompt, Schema, Tool
from severa.models.local.sequences import Tokens
from severa.models.prompting.replies import CLOSE, OPEN, split_reasoning

# Given free white space, a small model writes it for ever.
_JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_for(prompt: Prompt, reasoning_rule: str = "") -> str | None:
    """The grammar of a reply to this prompt, or None if it asks for free text.

    `reasoning_rule` is from `ReasoningFormat.grammar_rule`, for a model that may reason before it answers.
    """
    if prompt.schema:
        answer = _json_rule(prompt.schema)
    elif prompt.tools:
        answer = _call_or_speech_rule(prompt.tools, not_speech="{<" if reasoning_rule else "{")
    else:
        return None
    if reasoning_rule:
        return f"start: thought answer\n{reasoning_rule}\nanswer: {answer}"
    return f"start: {answer}"


def _call_or_speech_rule(tools: tuple[Tool, ...], not_speech: str) -> str:
    """Speech may not start with the characters of `not_speech`, so that it cannot be taken for a call or a tag."""
    definitions: dict[str, Schema] = {}
    for tool in tools:
        definitions |= tool.parameters.get("$defs", {})
    call = _json_rule({"anyOf": [_call_schema(tool) for tool in tools], "$defs": definitions})
    return f"SPEECH | call\nSPEECH: /[^{not_speech}\\s](.|\\n)*/\ncall: {call}"


def _call_schema(tool: Tool) -> Schema:
    fields = {"name": {"const": tool.name}, "arguments": tool.parameters}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _json_rule(schema: Schema) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': _JSON_LAYOUT})}"


class DecodedReply(NamedTuple):
    """A completion's text, in its two parts."""

    reasoning: str
    answer: str
    reasoning_tokens: int
    """How many tokens the reasoning took, with its tags."""


class ReasoningFormat:
    """How one model marks its reasoning: for its grammar, for reading what it wrote, and for teaching it.

    In each method, `opened` says that the chat template has written the opening tag at the end of the prompt.
    """

    def __init__(self, tokenizer: Any, vocabulary: Any) -> None:
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary
        added = tokenizer.added_tokens_decoder
        ids = {token.content: number for number, token in added.items()}
        self.tags = {tag: ids[tag] for tag in (OPEN, CLOSE) if tag in ids}
        """The ids of those tags that are tokens of their own."""
        self.expected = bool(self.tags) or "think>" in str(tokenizer.chat_template)
        """Whether the model was made to reason."""
        special = {number for number, token in added.items() if token.special}
        self._skipped = special - set(self.tags.values())

    def grammar_rule(self, opened: bool) -> str:
        """The grammar of a block of reasoning, as the rule `thought`. One that is not `opened` may be left out."""
        # llguidance matches a special token only by its id, and never by its text.
        special = {tag: f"<[{token}]>" for tag, token in self.tags.items() if self._vocabulary.is_special_token(token)}
        # `ending` is any text up to the closing tag. If the tag is text too, only a lazy match stops at it.
        ending = 'ending[lazy]: /(?s:.*)/ "</think>"'
        if CLOSE in special:
            ending = f"ending: /(?s:.*)/ {special[CLOSE]}"
        block = "ending /\\s{1,4}/?"  # with a little white space before the answer
        if not opened:
            opening = special.get(OPEN, f'"{OPEN}"')
            block = f"({opening} {block})?"
        return f"thought: {block}\n{ending}"

    def decode(self, tokens: Tokens, opened: bool) -> DecodedReply:
        """Take a completion apart into its reasoning and its answer."""
        text = self._text(tokens)
        needs_tag = opened and not text.lstrip().startswith(OPEN)
        reasoning, answer = split_reasoning(OPEN + text if needs_tag else text)
        if not reasoning:
            return DecodedReply(reasoning, answer, 0)
        if not answer:
            return DecodedReply(reasoning, answer, len(tokens))
        # A binary search for the fewest tokens whose text reaches the end of the reasoning.
        end = len(text[: -len(answer)].rstrip())
        count = bisect_left(range(len(tokens)), end, key=lambda length: len(self._text(tokens[:length])))
        return DecodedReply(reasoning, answer, count)

    def encode(self, reasoning: str, answer: str, opened: bool) -> list[int]:
        """The tokens of a completion that `decode` would take apart into these."""
        tokenize = self._vocabulary.tokenize_str
        if not (reasoning or opened):
            return list(tokenize(answer))
        if OPEN not in self.tags or CLOSE not in self.tags:
            opening = "" if opened else f"{OPEN}\n"
            return list(tokenize(f"{opening}{reasoning}\n{CLOSE}\n\n{answer}"))
        # The tags are tokens of their own, which `tokenize` might spell out as text.
        block = tokenize(f"{reasoning}\n") if opened else [self.tags[OPEN], *tokenize(f"\n{reasoning}\n")]
        return [*block, self.tags[CLOSE], *tokenize(f"\n\n{answer}")]

    def _text(self, tokens: Tokens) -> str:
        """Detokenize, without any special token but the tags."""
        kept = [token for token in tokens if token not in self._skipped]
        return str(self._tokenizer.decode(kept, clean_up_tokenization_spaces=False))
