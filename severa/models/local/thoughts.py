"""How a local model marks its reasoning: for its grammar, for reading what it wrote, and for teaching it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from severa.models.prompting.replies import CLOSE, OPEN, split_reasoning


class Thoughts:
    def __init__(self, tokenizer: Any, vocabulary: Any) -> None:
        self.tokenizer, self.vocabulary = tokenizer, vocabulary
        added = {token.content: number for number, token in tokenizer.added_tokens_decoder.items()}
        self.tags = {tag: added[tag] for tag in (OPEN, CLOSE) if tag in added}
        """Those that are tokens of their own."""
        self.expected = bool(self.tags) or "think>" in str(tokenizer.chat_template)
        """Whether the model was made to reason."""
        special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._unsaid = special - {*self.tags.values()}

    def rule(self, opened: bool) -> str:
        """The grammar of a block, as the rule `thought`. One that the prompt has not `opened` may be left out."""
        marks = {tag: f"<[{n}]>" for tag, n in self.tags.items() if self.vocabulary.is_special_token(n)}
        ending = f"ending: /(?s:.*)/ {marks[CLOSE]}" if CLOSE in marks else 'ending[lazy]: /(?s:.*)/ "</think>"'
        block = "ending /\\s{1,4}/?"
        opening = marks.get(OPEN, f'"{OPEN}"')
        return f"thought: {block if opened else f'({opening} {block})?'}\n{ending}"

    def read(self, tokens: Sequence[int], opened: bool) -> tuple[str, str, int]:
        """The reasoning, the answer, and how many tokens the first took, with its tags."""
        text = self._decode(tokens)
        reasoning, answer = split_reasoning(OPEN * (opened and not text.lstrip().startswith(OPEN)) + text)
        if not (reasoning and answer):
            return reasoning, answer, len(tokens) * bool(reasoning)
        end = len(text[: -len(answer)].rstrip())
        return reasoning, answer, bisect_left(range(len(tokens)), end, key=lambda n: len(self._decode(tokens[:n])))

    def write(self, reasoning: str, answer: str, opened: bool) -> list[int]:
        """The tokens of a reply that `read` would take apart into these."""
        spell = self.vocabulary.tokenize_str
        if not (reasoning or opened):
            return list(spell(answer))
        if len(self.tags) < len((OPEN, CLOSE)):
            opening = "" if opened else f"{OPEN}\n"
            return list(spell(f"{opening}{reasoning}\n{CLOSE}\n\n{answer}"))
        thought = spell(f"{reasoning}\n") if opened else [self.tags[OPEN], *spell(f"\n{reasoning}\n")]
        return [*thought, self.tags[CLOSE], *spell(f"\n\n{answer}")]

    def _decode(self, tokens: Sequence[int]) -> str:
        said = [token for token in tokens if token not in self._unsaid]
        return str(self.tokenizer.decode(said, clean_up_tokenization_spaces=False))
