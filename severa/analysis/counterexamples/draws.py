"""Random values for the slots of a case."""

from __future__ import annotations

from fractions import Fraction

from severa.analysis.generate import Generator
from severa.lang.program import Program

_REACHES = (1, 2, 4, 8, 0, 0)
_SIZES = (1, 1, 2, 2, 3, 5, 0, 0, 0, 0)


class Draws(Generator):
    """Each case has a style: how small its numbers are, and whether its collections are of one size.

    A condition such as `0 <= lo <= hi <= |s|` or `|a| == |b|` then holds in a good share of the cases.
    """

    def __init__(self, program: Program, seed: int) -> None:
        super().__init__(program, seed)
        self._reach = self._common_size = 0
        self._whole = self._signed = True

    def begin_case(self) -> None:
        self.forget()
        self._reach, self._common_size = self.random.choice(_REACHES), self.random.choice(_SIZES)
        self._whole, self._signed = self.random.random() < 0.5, self.random.random() < 0.6

    def _number(self) -> Fraction:
        rng = self.random
        if not self._reach or rng.random() < 0.05:
            return super()._number() * (-1 if rng.random() < 0.1 else 1)
        parts = 1 if self._whole else rng.choice((1, 2, 10))
        return Fraction(rng.randint(-self._reach * parts * self._signed, self._reach * parts), parts)

    def _size(self, depth: int) -> int:
        return self._common_size if self._common_size and not depth else super()._size(depth)
