"""The Python face of an agent."""

import asyncio
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import severa
from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.models.meter import ModelOptions
from tests.support import EXAMPLES, assumed, example

TICKET = {"ticket": "Broken.", "paid": 100, "days": 1}
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text() | st.integers() | st.sampled_from([10**400, OSError()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
QUICK = settings(max_examples=60, deadline=None, derandomize=True)


def replying(name, replies):
    """The example's agent, with a model that gives these replies in turn. tests/proof/gate proves the examples."""
    pending = list(replies)

    def model(*args):
        if isinstance(reply := pending.pop(), Exception):
            raise reply
        return reply

    return Agent(
        Bundle(assumed(PROGRAMS[name]), {}, {}),
        EXAMPLES,
        {"Param" if name == "curve" else "Llm": model},
        ModelOptions(),
    )


PROGRAMS = {name: example(name) for name in ("curve", "desk", "refund", "threshold")}


def tagged(kind, field, values):
    return st.fixed_dictionaries({"kind": st.just(kind), field: values})


@pytest.mark.slow
@QUICK
@given(st.lists(ANYTHING | tagged("Refund", "cents", st.integers() | ANYTHING)), st.integers(0), st.integers(0, 60))
def test_refund_keeps_its_contract(replies, paid, days):
    decision = replying("refund", replies)(ticket="", paid=paid, days=days)
    assert decision.kind != "Refund" or (type(decision.cents) is int and 0 < decision.cents <= paid and days <= 30)


@pytest.mark.slow
@QUICK
@given(st.lists(ANYTHING | st.floats(0, 3)), st.floats(0, 1e6))
def test_curve_keeps_its_contract(replies, x):
    y = replying("curve", replies)(x=x)
    assert y >= (x**0.8 if x <= 1 else math.sqrt(x)) * (1 - 1e-12)


@pytest.mark.slow
@QUICK
@given(st.lists(ANYTHING | st.integers(-20, 20)), st.integers(0, 200))
def test_threshold_keeps_its_contract(replies, limit):
    bound = replying("threshold", replies)(limit=limit)
    assert bound > 0 and bound * bound > limit


@pytest.mark.slow
@QUICK
@given(st.lists(ANYTHING | tagged("Cancel", "id", st.sampled_from(["mine", "theirs", "sent", "unseen"])), max_size=5))
def test_desk_keeps_its_contract(replies):
    def looked_up(id, owner, pending):
        order = {"owner": owner, "pending": pending}
        return {"action": {"kind": "LookUp", "id": id}, "outcome": {"kind": "Found", "order": order}}

    history = [{"action": {"kind": "SignIn", "email": "a@example.com"}, "outcome": {"kind": "SignedIn", "user": "a"}}]
    history += [looked_up("mine", "a", True), looked_up("theirs", "b", True), looked_up("sent", "a", False)]
    action = replying("desk", replies)(history=history)
    assert action.kind != "Cancel" or action.id == "mine"


@pytest.mark.slow
def test_a_history_of_ten_thousand_events():
    history = [{"action": {"kind": "Say", "text": "?"}, "outcome": {"kind": "Heard", "text": "!"}}] * 10_000
    assert replying("desk", ["HandOver"])(history).kind == "HandOver"


@pytest.mark.slow
@pytest.mark.dafny
def test_many_threads_keep_their_runs_apart(refund_bundle):
    agent = severa.load(
        refund_bundle, {"Llm": lambda instructions, ticket, paid: {"kind": "Refund", "cents": paid + 1}}
    )
    with ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(lambda paid: agent.run("", paid, 0), range(1, 200)))
    assert [(run.output.cents, len(run.trace.calls[0].samples)) for run in runs] == [(n, 3) for n in range(1, 200)]


@pytest.mark.slow
@pytest.mark.dafny
def test_async_models_run_on_the_callers_loop_and_overlap(refund_bundle):
    async def main():
        everyone = asyncio.Barrier(40)

        async def model(*args):
            await asyncio.wait_for(asyncio.to_thread(int), 30)
            await asyncio.wait_for(everyone.wait(), 30)
            return {"kind": "Refund", "cents": 7}

        agent = severa.load(refund_bundle, {"Llm": model})
        return await asyncio.gather(*(agent.arun(**TICKET) for _ in range(40)))

    assert [run.output.cents for run in asyncio.run(main())] == [7] * 40


def test_errors_can_cross_between_processes(tmp_path):
    (tmp_path / "torn.dfy").write_text("method (")
    with pytest.raises(severa.SeveraError) as caught:
        severa.load(tmp_path / "torn.dfy")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.exit_status) == (caught.type, str(caught.value), 2)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_misnamed_or_misshapen_model_is_an_error(refund_bundle):
    with pytest.raises(severa.UsageError, match="did you mean `Llm`"):
        severa.load(refund_bundle, {"Lllm": print})
    with pytest.raises(severa.ModelError, match="instructions, ticket, paid"):
        severa.load(refund_bundle, {"Llm": lambda prompt: "Escalate"})


@pytest.mark.slow
@pytest.mark.dafny
def test_a_program_is_proved_before_it_runs(tmp_path):
    path = tmp_path / "third.dfy"
    path.write_text("method {:agent} Third(x: real) returns (y: real) ensures 3.0 * y == x { y := x / 3.0; }")
    agent = severa.load(path)
    assert agent(x=0.1) == Fraction(1, 30)
    # The nearest float would break the contract.
    assert agent.readable({"x": 1}, agent.run(x=1)) == "1/3"
    path.write_text(path.read_text().replace("/ 3.0", "/ 4.0"))
    with pytest.raises(severa.NotProvedError, match="postcondition"):
        severa.load(path)
    with pytest.raises(severa.NotProvedError, match="is a spec"):
        severa.load(EXAMPLES / "refund" / "spec.dfy")
