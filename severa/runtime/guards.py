"""The guard loop: sample a model until its answer meets the contract, and otherwise run the proved fallback.

This is the run-time half of `severa.lang.guards.expand`, which shows Dafny the same loop. It is trusted: a guard
returns a sample only after every `ensures` clause is known to hold of it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from severa.errors import ModelError
from severa.lang import guards
from severa.lang import tree as t
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.clauses import ClauseCheck
from severa.runtime.history import shown
from severa.runtime.model import Assessor, Model, Reply, Request, ask, describe_error
from severa.runtime.state import RunState
from severa.runtime.trace import FAILED, MALFORMED, GuardCall, Sample
from severa.runtime.values import Undecided


class Guard:
    """One `{:guard}` method at run time. Compiled code calls it wherever the program calls the guard."""

    def __init__(self, boundary: Boundary, guard: t.Method, model: t.Method, ensures: Sequence[ClauseCheck]) -> None:
        self.boundary = boundary
        self.guard = guard
        self.model = model
        self.ensures = ensures
        self.samples = guards.samples(guard)
        """The most times that one call asks the model."""
        self.threshold = guards.threshold(guard)
        """The confidence below which a call abstains, if the guard has `{:abstain}`."""

    def __call__(
        self,
        state: RunState,
        depth: int,
        site: str,
        params: tuple[Any, ...],
        args: tuple[Any, ...],
        defaults: tuple[Any, ...],
        fallback: Callable[..., tuple[Any, ...]],
    ) -> tuple[Any, ...]:
        """Return results that meet the guard's `ensures`, and record the call in the trace.

        `params` are the guard's own arguments, and `args` those that it gives its model. `fallback` is the rest of the
        guard's body, as a function of the model's results; it gets `defaults` if no sample had the right type.
        """
        model = self._find_model(state)
        call = GuardCall(site, self.guard.name, self.model.name, self._model_arguments(args))
        state.trace.calls.append(call)
        # The same question may come again in one run. Its number keeps a cache from giving the same answer.
        question = (self.model.name, args)
        repeat = state.memo.get(question, -1) + 1
        state.memo[question] = repeat

        # Rejection sampling. `latest` is the last sample that had the right type, whether or not it met the contract.
        latest = defaults
        attempts = 1 if model.deterministic else self.samples
        for _ in range(attempts):
            given = self._model_arguments(args)  # afresh, in case the model changes what it is given
            request = Request(
                self.model, site, given, rejected=tuple(call.samples), program=self.boundary.program, repeat=repeat
            )
            with state.waiting():
                reply = ask(model, request)
            # `clause` is the id of whatever rejects the sample, and is empty if nothing does.
            decoded, clause, reason = self._decode(reply)
            value = None
            if decoded is not None:
                latest = decoded
                value = encode_results(self.boundary, decoded, self.model)
                clause, reason, call.repaired = self._objection(state, depth, (*params, *decoded))
            call.samples.append(_sample_of(reply, value, clause, reason))
            if not clause or call.repaired or reply.final:
                break

        # Only a sample that nothing rejected is returned. Any other result is the proved fallback's.
        if not clause:
            results = latest
            call.output = value
        else:
            call.fell_back = True
            results = self._fall_back(state, fallback, latest, defaults)
            call.output = encode_results(self.boundary, results, self.guard)

        # If no sample had the right type, the fallback has had the defaults already, and there is nothing to withhold.
        if state.assessor and latest is not defaults and self._abstains(state, state.assessor, call):
            call.withheld = call.output
            call.abstained = True
            call.fell_back = True
            call.repaired = False
            results = fallback(*defaults)
            call.output = encode_results(self.boundary, results, self.guard)
        return results

    def _find_model(self, state: RunState) -> Model:
        name = self.model.name
        model = state.models.get(name)
        if model is None:
            raise ModelError(
                f"no model was given for `{name}`\n"
                f'  help: pass `--model {name}=MODEL` or, from Python, `models={{"{name}": ...}}`'
            )
        return model

    def _model_arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments as public values, which are what a model and the trace see."""
        pairs = zip(args, self.model.params, strict=True)
        return tuple([shown(arg) or self.boundary.encode(arg, param.type) for arg, param in pairs])

    def _decode(self, reply: Reply) -> tuple[tuple[Any, ...] | None, str, str]:
        """The reply's results as run-time values; or else None, with `FAILED` or `MALFORMED` and the reason."""
        if reply.failure:
            return None, MALFORMED if reply.malformed else FAILED, reply.failure
        try:
            return decode_results(self.boundary, reply.value, self.model), "", ""
        except Mismatch as error:
            return None, MALFORMED, str(error)

    def _objection(self, state: RunState, depth: int, args: tuple[Any, ...]) -> tuple[str, str, bool]:
        """The first clause that is not known to hold: its id, the reason, and whether it asks for repair.

        The id is empty if they all hold. A clause that cannot be decided rejects the sample: the proof assumes it.
        """
        for check in self.ensures:
            try:
                if not check.holds(state, depth, args):
                    return check.id, check.reason, check.repair
            except Undecided as why:
                return check.id, f"{check.reason} (it could not be checked, because {why})", False
        return "", "", False

    def _fall_back(
        self,
        state: RunState,
        fallback: Callable[..., tuple[Any, ...]],
        seen: tuple[Any, ...],
        defaults: tuple[Any, ...],
    ) -> tuple[Any, ...]:
        """Run the fallback on the rejected sample `seen`, or on the defaults if that takes too long.

        A fallback is proved for any sample, so it can be spared one on which it would never finish.
        """
        if seen is not defaults:
            with suppress(Undecided), state.budget():
                return fallback(*seen)
            state.trace.note(
                f"the fallback of `{self.guard.name}` could not finish on its sample, and took the default"
            )
        return fallback(*defaults)

    def _abstains(self, state: RunState, assessor: Assessor, call: GuardCall) -> bool:
        """Record the call's confidence, and say whether it is too low. One that cannot be had counts as too low."""
        try:
            with state.waiting():
                estimate = assessor(call, state.trace)
            confidence = None if estimate is None else float(estimate)
            if confidence is not None and not 0 <= confidence <= 1:
                raise ValueError(f"{confidence} is not from 0 to 1")
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            confidence = None
            state.trace.note(f"the confidence at {call.site} could not be estimated: {describe_error(error)}")
        call.confidence = confidence
        if self.threshold is None:
            return False
        return confidence is None or confidence < float(self.threshold)


def _sample_of(reply: Reply, value: Any, clause: str, reason: str) -> Sample:
    """The trace's record of a reply, which `clause` rejected unless that is empty."""
    return Sample(
        value,
        accepted=not clause,
        clause=clause,
        reason=reason,
        text=reply.text,
        usage=reply.usage,
        queued=reply.queued,
        reasoning=reply.reasoning,
        route=reply.route,
        tokens=reply.tokens,
    )


def encode_all(boundary: Boundary, values: Sequence[Any], binders: Sequence[t.Binder]) -> tuple[Any, ...]:
    """Turn run-time values into public ones, by the types of the parameters or results that they belong to."""
    return tuple([boundary.encode(value, binder.type) for value, binder in zip(values, binders, strict=True)])


def encode_results(boundary: Boundary, results: Sequence[Any], routine: t.Routine) -> Any:
    """Turn a routine's results into public values: one as itself, and several as a tuple."""
    encoded = encode_all(boundary, results, routine.results)
    return encoded[0] if len(encoded) == 1 else encoded


def decode_results(boundary: Boundary, answer: Any, routine: t.Routine) -> tuple[Any, ...]:
    """Read a routine's results from a model's or an extern's answer. Raises `Mismatch`.

    One result is given as itself; several as an array, or as an object with their names.
    """
    results = routine.results
    if len(results) < 2:
        return tuple(boundary.decode(answer, result.type) for result in results)
    try:
        if isinstance(answer, Mapping):
            parts = [answer.get(result.name) for result in results]
        elif isinstance(answer, list | tuple) and len(answer) == len(results):
            parts = list(answer)
        else:
            parts = []
    except Exception:  # from the methods of a foreign object
        parts = []
    # The length is tested on our own copy too, as a foreign list may lie about its own.
    if len(parts) != len(results):
        names = ", ".join(f"`{result.name}`" for result in results)
        raise Mismatch(f"expected an object with the fields {names}")
    return tuple(boundary.decode(part, result.type, result.name) for part, result in zip(parts, results, strict=True))
