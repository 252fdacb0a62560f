"""Models that try to break a contract, and the test run that a proved program must pass before it is kept."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, islice
from time import process_time
from typing import Any

from severa.analysis.generate import Generator, inputs
from severa.errors import ContractError, ExternError, LimitError, PreconditionError
from severa.lang.program import Program
from severa.lang.types import INT, NAT, REAL, STRING
from severa.runtime.guards import Model, Request
from severa.runtime.machine import Machine, Run
from severa.runtime.public import dumps, to_json

_NONSENSE: tuple[Any, ...] = (
    *(None, True, -1, 0.5, float("nan"), float("inf"), -(10**40), "", "NaN", "\ud800", b"bytes"),
    *([], [None], [[]], {}, {"kind": "Unheard of"}, object()),
)
_SECONDS_A_RUN = 0.25
_EXTREMES = {
    INT: (10**30, -(10**30)),
    NAT: (10**30,),
    REAL: (Fraction(10**30), Fraction(-(10**30)), Fraction(1, 10**30)),
    STRING: ("x" * 2_000,),
}


class Hostile:
    """Answers with well-typed values at random and at the extremes, with nonsense, and with exceptions.

    It tends to stay with one answer through a guard's retries, so that fallbacks see every kind.
    """

    deterministic = False

    def __init__(self, program: Program, seed: int) -> None:
        self._generator = Generator(program, seed)

    def sample(self, request: Request) -> object:
        generator, rng = self._generator, self._generator.random
        if request.rejected and rng.random() < 0.8:
            return request.rejected[-1].value
        style = rng.random()
        if style < 0.05:
            raise RuntimeError("a hostile model's failure")
        if style < 0.15:
            return rng.choice(_NONSENSE)
        generator.forget()
        if style < 0.4:
            for type, extremes in _EXTREMES.items():
                generator.remember(rng.choice(extremes), type)
        else:
            for arg, param in zip(request.args, request.model.params, strict=True):
                generator.remember(arg, param.type)
        results = tuple(generator.value(result.type) for result in request.model.results)
        return results[0] if len(results) == 1 else results


def hostile_models(program: Program, seed: int = 0) -> dict[str, Model]:
    return {model.name: Hostile(program, seed + i) for i, model in enumerate(program.methods("model"))}


@dataclass(frozen=True)
class Breach:
    """An input on which an agent broke a contract."""

    inputs: dict[str, Any]
    error: ContractError

    def __str__(self) -> str:
        return f"on the input {dumps(to_json(self.inputs))[:300]}, {self.error}"


def attack(
    machine: Machine, known: Sequence[dict[str, Any]] = (), *, seed: int = 0, runs: int = 120, seconds: float = 4.0
) -> Breach | None:
    """Run the agent against hostile models, on `known` inputs and generated ones, for about `seconds` of CPU time."""
    rows = [*known, *inputs(machine, runs // 3, seed)]
    turns = list(islice(cycle(rows), runs))
    for row, outcome in runs_against(machine, hostile_models(machine.program, seed), turns, seconds):
        if isinstance(outcome, ContractError):
            return Breach(row, outcome)
    return None


def runs_against(
    machine: Machine, models: Mapping[str, Model], rows: Sequence[dict[str, Any]], seconds: float
) -> Iterator[tuple[dict[str, Any], Run | ContractError]]:
    """Each input with its run or its broken contract, until the time is up."""
    end = process_time() + seconds
    for row in rows:
        try:
            yield row, machine.run(row, models, seconds=min(seconds, _SECONDS_A_RUN))
        except (ExternError, LimitError, PreconditionError):
            pass  # none of these lets a value out, or says that the program is wrong
        except ContractError as error:
            yield row, error
        if process_time() > end:
            return
