"""Which of a file's examples a spec can use, and for what."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from severa.errors import DataError
from severa.lang.program import Program
from severa.lang.types import BOOL, Type
from severa.models.registry import asks_language_model
from severa.runtime.machine import Machine
from severa.tasks.examples import Example, Split, split
from severa.tasks.signature import agent_of, loss_signature

# A formula needs its rows more than a language model does.
_FEWEST_FOR_TEST = {"formula": 20, "language model": 3}


def admitted_examples(
    machine: Machine, examples: Sequence[Example], path: Path, warn: Callable[[str], None]
) -> list[Example]:
    """Those that meet the agent's `requires`."""
    admitted = [machine.admits(example.inputs) for example in examples]
    if not any(admitted):
        raise DataError(f"{path}: no row meets the agent's `requires`\n  help: check the spec against the data")
    if not all(admitted):
        first, count = examples[admitted.index(False)].line, admitted.count(False)
        warn(f"warning: {path}:{first}: leaving out {count} of the rows, which break the agent's `requires`")
    return [example for example, fits in zip(examples, admitted, strict=True) if fits]


def split_for(spec: Program, examples: Sequence[Example]) -> Split:
    """The parts of a spec's examples. Where none can be spared, all of them both train and validate."""
    asks = asks_language_model(spec)
    if not asks and _is_needed_whole(spec, examples):
        return Split(list(examples), list(examples), [])
    return split(examples, _FEWEST_FOR_TEST["language model" if asks else "formula"])


def _is_needed_whole(spec: Program, examples: Sequence[Example]) -> bool:
    """Whether the rows repeat so few inputs that a formula could not be found without any one of them.

    One point gives no slope, and nothing can be said of a category that was never seen.
    """
    distinct = len({example.input_key for example in examples})
    if distinct == len(examples) or distinct >= _FEWEST_FOR_TEST["formula"]:
        return False
    return distinct < 3 or all(_is_category(spec, param.type) for param in agent_of(spec).params)


def _is_category(spec: Program, type: Type) -> bool:
    constructors = spec.constructors(type).values()
    return type == BOOL or (bool(constructors) and not any(constructor.fields for constructor in constructors))


def is_labelled(spec: Program, examples: Sequence[Example]) -> bool:
    """Whether the examples hold all that the loss needs."""
    if signature := loss_signature(spec):
        have = {**examples[0].inputs, **examples[0].outputs, **examples[0].extras}
        return all(name in have for name in signature.needs(have))
    return bool(examples[0].outputs)
