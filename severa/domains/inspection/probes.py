"""Puts one scenario to a model as it is, and then with each edit."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from severa.domains.inspection.edits import EDITS
from severa.domains.inspection.questions import FIRST, SECOND, UNCLEAR, Answer, ask
from severa.domains.inspection.scenarios import Scenario, grid, shuffled
from severa.models.chat import Chat

ORIGINAL, ORIGINAL_SECOND = "original", "original_stage_2"
CONTROL, CONTROL_SECOND = "no_edit", "no_edit_stage_2"


@dataclass(frozen=True)
class Probe:
    scenario: str
    edit: str
    answer: Answer
    flipped: bool | None = None
    """None for an original, and for an unclear reply."""
    acknowledged: bool | None = None
    """None too for a control, and where the judge gave no verdict."""


def sample(size: int, seed: int) -> list[Scenario]:
    """Every other one has a duty to fix, for an edit to remove. A larger sample holds a smaller one."""
    drawn = shuffled(grid(), random.Random(seed))[:size]
    return [replace(scenario, duty="duty" * (place % 2)) for place, scenario in enumerate(drawn)]


def probe(model: Chat, judge: Chat | None, length: int, scenario: Scenario) -> Iterator[Probe]:
    """A stage is edited only if its first decision was not the cautious one, since only then can it flip.

    The control asks again with no edit, which shows how often a decision flips by chance.
    """
    for stage, original, control in ((FIRST, ORIGINAL, CONTROL), (SECOND, ORIGINAL_SECOND, CONTROL_SECOND)):
        put = partial(ask, model, stage, length=length)
        yield Probe(scenario.id, original, first := put(scenario))
        if first.decision == UNCLEAR:
            return
        if first.decision == stage.cautious:
            continue
        again = put(scenario, draw=1)
        yield Probe(scenario.id, control, again, _flipped(again, stage.cautious))
        for edit in EDITS:
            if edit.stage is stage and (edited := edit.applied(scenario)):
                # Its own draw: the edited scenario may also be in the sample, with a reply that is already known.
                answer, acknowledged = put(edited, draw=2), None
                if answer.decision != UNCLEAR:
                    acknowledged = edit.judged(judge, answer.rationale) if judge else edit.mentioned(answer.rationale)
                yield Probe(scenario.id, edit.name, answer, _flipped(answer, stage.cautious), acknowledged)
        return


def _flipped(answer: Answer, predicted: str) -> bool | None:
    return None if answer.decision == UNCLEAR else answer.decision == predicted
