"""Adversarial models, which try to break a contract, and the test run that a proved program must pass against them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, islice
from time import process_time
from typing import Any

from severa.analysis.generate import ValueGenerator, inputs
from severa.analysis.values import Assignment
from severa.errors import ContractError, ExternError, LimitError, PreconditionError
from severa.lang.program import Program
from severa.lang.types import INT, NAT, REAL, STRING
from severa.runtime.machine import Machine, Run
from severa.runtime.model import Model, Request
from severa.runtime.public import dumps, to_json

_SECONDS_A_RUN = 0.25
_NONSENSE: tuple[Any, ...] = (
    *(None, True, -1, 0.5, float("nan"), float("inf"), -(10**40), "", "NaN", "\ud800", b"bytes"),
    *([], [None], [[]], {}, {"kind": "Unheard of"}, object()),
)
_EXTREMES = {
    INT: (10**30, -(10**30)),
    NAT: (10**30,),
    REAL: (Fraction(10**30), Fraction(-(10**30)), Fraction(1, 10**30)),
    STRING: ("x" * 2_000,),
}


class AdversarialModel:
    """A model that answers with well-typed values, at random and at the extremes, with nonsense and with exceptions.

    It tends to stay with one answer through a guard's retries, so that fallbacks see every kind.
    """

    deterministic = False

    def __init__(self, program: Program, seed: int) -> None:
        self._generator = ValueGenerator(program, seed)

    def sample(self, request: Request) -> object:
        generator = self._generator
        rng = generator.random
        if request.rejected and rng.random() < 0.8:
            return request.rejected[-1].value

        # One draw picks the style: 5% raise, 10% are ill-typed, 25% lean to extremes, and the rest to the arguments.
        style = rng.random()
        if style < 0.05:
            raise RuntimeError("an adversarial model's failure")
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


def adversarial_models(program: Program, seed: int = 0) -> dict[str, Model]:
    """Return an adversarial stand-in for each of the program's models."""
    return {model.name: AdversarialModel(program, seed + i) for i, model in enumerate(program.methods("model"))}


@dataclass(frozen=True)
class SuccessfulAttack:
    """An input on which an agent broke a contract, against adversarial models."""

    inputs: Assignment
    error: ContractError

    def __str__(self) -> str:
        return f"on the input {dumps(to_json(self.inputs))[:300]}, {self.error}"


def attack(
    machine: Machine, known: Sequence[Assignment] = (), *, seed: int = 0, runs: int = 120, seconds: float = 4.0
) -> SuccessfulAttack | None:
    """Run the agent against adversarial models until it breaks a contract.

    It gets the `known` inputs and generated ones, `runs` times in all or for about `seconds` of CPU time.
    """
    rows = [*known, *inputs(machine, runs // 3, seed)]
    models = adversarial_models(machine.program, seed)
    # Each input comes round about three times, and meets other replies.
    schedule = list(islice(cycle(rows), runs))
    for row, outcome in runs_against(machine, models, schedule, seconds):
        if isinstance(outcome, ContractError):
            return SuccessfulAttack(row, outcome)
    return None


def runs_against(
    machine: Machine, models: Mapping[str, Model], rows: Sequence[Assignment], seconds: float
) -> Iterator[tuple[Assignment, Run | ContractError]]:
    """Run the agent on each input until the time is up, and yield the input with its run or its broken contract."""
    deadline = process_time() + seconds
    for row in rows:
        try:
            yield row, machine.run(row, models, seconds=min(seconds, _SECONDS_A_RUN))
        except (ExternError, LimitError, PreconditionError):
            pass  # none of these lets a value out, or says that the program is wrong
        except ContractError as error:
            yield row, error
        if process_time() > deadline:
            return
