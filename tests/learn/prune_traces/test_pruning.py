"""The built-in builder, and what stays whatever the builder."""

import json
import random
import re

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.learn.prune_traces.graphs import graph_error
from severa.learn.prune_traces.pruning import DEFAULTS, PAPER, PruneSettings, prune
from tests.support import ROOT

HARSHEST = PruneSettings(descendants=1000, depth=0, protect=False)

# What is in «» goes.
CUT = [
    "Tom has 3 + 4 = 7 pens. «Wait, let me check. 3 + 4 = 7. »The answer is 7.",
    "3 + 4 = 7. «Wait, let me check: 7 - 4 = 3. Yes. »7 * 2 = 14. «Let me double-check. 14 / 2 = 7. Correct. »So 14.",
    "3 + 4 = 7. «Wait, let me check: 3 + 4 = 7. »7 * 2 = 14. «Wait, let me check: 7 * 2 = 14.»",
    "2 + 2 = 4. So the answer is 4. «Let me double-check. 2 + 2 = 4. Yes. Let me verify once more. It is right.»",
    "10 * 2 = 20. «Wait, let me check. 2 * 10 = 20. Correct. »She pays with 40. 40 - 20 = 20. So the answer is 20.",
    "It is A or B. B fails. So the answer is A. «Let me double-check. A passes. Yes. »The answer is A.",
    "We have 6 * 4 = 24. «Let me check that. 24 / 4 = 6. Good. »Now subtract 9 to get",
    "11 * 20 = 220.\n\n«Alternatively, 22 * 10 = 220.\n\nIs that right?\n\n»**Final Answer**\n\\boxed{220}",
    "11 * 20 = 220. «Let me check. 220 / 11 = 20. »It is \\boxed{220}. «Let me check again. »So the answer is 220.",
    "9 * 8 = 71. Oops, 9 * 8 = 72. So the answer is 72. «Let me verify. 72 / 8 = 9. Correct. »The answer is 72.",
    "6 * 7 = 42. So the answer is 42. «Let me verify. 7 * 6 = 42. Correct. »Now for part b, 50 - 8. The answer is 42.",
    "15 * 4 = 60. «Let me double-check that. Four boxes of 15 is 60. Yes. »Then 60 + 5 = 65. The answer is 65.",
    "6/8 = 3/4. So the answer is 3/4. «Let me check. 3/4 * 8 = 6. Correct. »It is \\boxed{\\frac{3}{4}}.",
]
CORRECTIONS = [
    "12 * 12 = 124. So the answer is 124. Wait, 12 * 12 is 144. So the answer is 144.",
    "12 * 12 = 124. So the answer is 124. Wait, that's wrong. It is 144.",
    "There are 12 eggs. 5 + 7 = 13. Wait, let me check. 5 + 7 = 12. Yes. So the answer is 12.",
    "There are 12 eggs. Five and seven make 13. Let me recount. They make 12. Yes, that's right. So the answer is 12.",
    "So x is 5 or -5. Take x = 5. Wait, x is below zero. That's right, x = -5. So the answer is -5.",
    "Total is 6 * 5 = 30. Wait, pairs are counted twice. Yes, that's right. Half of that is 15. The answer is 15.",
    "The answer is Sydney. Wait, I confused it with the largest city. The answer is Canberra.",
    "It is \\boxed{\\frac{1}{2}}. Let me check the sign. The line falls. Yes. It is \\boxed{-\\frac{1}{2}}.",
    "6 * 6 = 36. Let me check. A circle has 36\\pi. Yes. So the answer is 36\\pi.",
    "c^2 = 12. So the answer is 12. Let me check. Take the root. Yes. So the answer is \\sqrt{12}.",
    "y = x + 1. So the answer is x + 1. Let me check. The shift is to the right. Yes. So the answer is x - 1.",
    "y = x + 1. Let me check. The shift is to the right, so y = x - 1. Yes. So the answer is x - 1.",
    "a = 1, b = 2. So the answer is (1, 2). Let me check. b comes first. Yes. So the answer is (2, 1).",
    "So the answer is yes. Let me double-check. The box was opened. Right. So the answer is no.",
]
WHOLE = [
    "",
    " \n",
    "3 + 4 = 7. Then 7 * 2 = 14. So the answer is 14.",
    "Primero, 3 + 4 = 7. Espera, verifiquemos: 4 + 3 = 7. Correcto. La respuesta es \\boxed{7}.",
    "三加四等于7。等等。再检查一遍。答案是 \\boxed{7}。",
    "We want the most. I think the answer is 220. Let me check. 45d = 990, so 10d = 220. That matches. So it is 220.",
    "He paid 4200. The amount is 4200. Wait, is it covered? The box was crushed. So it is covered. So refund 4200.",
    "It is 5 * 8 = 40. Wait, but the whole sum is multiplied by 3 again. So take 3 * 40. That is 120.",
    "Start with 6 * 4 = 24. Let me check. 24 / 3 = 8. Correct. Add 8 more. The answer is 32.",
]


def all_asides(analysis):
    """The worst builder: every step is a review that nothing uses."""
    graph = nx.DiGraph()
    graph.add_nodes_from((index, {"kind": "review", "steps": [index]}) for index in range(len(analysis.steps)))
    return graph


@pytest.mark.parametrize("marked", CUT)
def test_needless_checks_go(marked):
    assert prune(re.sub("[«»]", "", marked)).text == re.sub("«[^»]*»", "", marked)


@pytest.mark.parametrize("text", CORRECTIONS + WHOLE)
def test_nothing_else_goes(text):
    assert prune(text).text == text


@pytest.mark.parametrize("text", CORRECTIONS)
def test_the_last_words_of_a_corrected_trace_stay_whatever_the_builder(text):
    pruned = prune(text, HARSHEST, builder=all_asides)
    assert pruned.text.endswith("".join(pruned.steps[-2:]))


@pytest.mark.parametrize("answer", ["", "8"])
@pytest.mark.parametrize("tail", ["Wait, let me check. 3 + 5 = 8. Yes.", "Wait, the answer is 8. Correct."])
def test_a_last_check_that_comes_to_another_answer_stays(tail, answer):
    text = f"She has 8 boxes. 3 and 5 make 7. So the answer is 7. {tail}"
    assert prune(text, answer=answer).text == text


@pytest.mark.parametrize(
    "correction",
    [
        "But wait, 312 is off by ten. Make it 322. Yes. ",
        "Let me check that. 312 was a slip; 322 is right. ",
        "Wait, let me verify 312. Redoing it, I find 322. That checks out. ",
        "Let me re-examine. I had 312, yet the product is 322. Confirmed. ",
        "Let me check: 322, whereas I wrote 312. Right. ",
        "Let me check. 23 * 14 = 322, which differs from 312. Yes, the new one is correct. ",
        "Sorry, 322. ",
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        "23 * 14 = 312. {}Adding the fee gives 422. So the answer is 422.",
        "23 * 14 = 312. So the answer is 312. {}",
        "The budget is 322. 23 * 14 = 312. {}So the answer is 322.",
        "1 * 322 = 322. So the answer is 322. Wait, the boxes. 23 * 14 = 312. So it is 312. {}So the answer is 322.",
    ],
)
def test_a_correction_stays_however_it_is_worded(around, correction):
    assert correction in prune(around.format(correction)).text


def long_check(name, result="So we get 322."):
    return f"Let me verify this by {name}. {'Each row is counted once, from left to right. ' * 12}{result} "


def test_long_checks_go_once_the_answer_is_settled():
    first, second, third = map(long_check, ["rows", "columns", "corners"])
    start, end = "We need the cost. 23 * 14 = 322. ", "So the answer is 322."
    assert prune(start + first + second + third + end).text == start + first + second + end
    assert prune(f"{start}{end} {first}{second}{third}{end}").text == f"{start}{end} {end}"


@pytest.mark.parametrize("doubt", ["Oops, I forgot a row.", "But that contradicts the table.", "The answer is 300."])
def test_a_long_check_that_meets_trouble_stays(doubt):
    troubled, end = long_check("columns", f"{doubt} Add it. So the answer is 322."), "So the answer is 322."
    text = f"We need the cost. 23 * 14 = 322. {end} {long_check('rows')}{troubled}{long_check('corners')}{end}"
    assert prune(text).text == f"We need the cost. 23 * 14 = 322. {end} {troubled}{end}"


def test_work_that_has_the_numbers_of_a_fraction_is_not_yet_the_answer():
    checks = "".join(long_check(name, "So 5 - 1/24 = 119/24.") for name in ["rows", "columns", "corners"])
    work = "Let me put that in. 120/25 = 24/5. "
    assert work in prune(f"We need p. So 5 - 1/24 = 119/24. {checks}{work}Let me check. So the answer is 24/5.").text


def test_a_builder_that_raises_or_gives_a_bad_graph_deletes_nothing():
    def cyclic(analysis):
        graph = all_asides(analysis)
        graph.add_edges_from([(0, 1), (1, 0)])
        return graph

    def partial(analysis):
        return all_asides(analysis).subgraph([0, 1])

    text = re.sub("[«»]", "", CUT[0])
    for builder, failure in [(cyclic, "cycle"), (partial, "each step once"), (lambda _: 1 / 0, "division by zero")]:
        pruned = prune(text, HARSHEST, builder=builder)
        assert pruned.text == text
        assert failure in pruned.failure


PIECES = [step for text in CUT + CORRECTIONS + WHOLE for step in prune(re.sub("[«»]", "", text) + " ").steps]


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=5), min_size=1, max_size=25).map("".join),
    st.sampled_from([DEFAULTS, PAPER, HARSHEST]),
    st.sampled_from(["", "7", "The answer is 220.", "A"]),
)
def test_the_output_is_a_subsequence_that_lacks_only_reviews(text, chosen, answer):
    pruned = prune(text, chosen, answer=answer)
    assert "".join(pruned.steps) == text
    assert list(pruned.kept) == sorted(set(pruned.kept))
    assert not (text.strip() and graph_error(pruned.graph, len(pruned.steps)))
    progress = {i for _, node in pruned.graph.nodes(data=True) if node["kind"] == "progress" for i in node["steps"]}
    assert progress <= set(pruned.kept)
    assert re.findall(r"\\boxed\{\d+\}", text)[-1:] == re.findall(r"\\boxed\{\d+\}", pruned.text)[-1:]


@pytest.mark.parametrize("seed", range(4))
def test_every_step_and_every_correction_of_generated_arithmetic_stays(seed):
    """The numbers are small, so that they often recur by chance."""
    rng, saved = random.Random(seed), 0
    for _ in range(50):
        total, text, needed = rng.randint(2, 12), "", []
        for _ in range(rng.randint(1, 5)):
            change = rng.choice([n for n in range(-6, 7) if n and total + n > 0])
            work, total = f"{total} {'+-'[change < 0]} {abs(change)}", total + change
            slips = rng.random() < 0.3
            needed.append(f"{work} = {total + slips}. ")
            check = f"{rng.choice(['Wait, let me check.', 'Let me verify.'])} {work} = {total}. "
            needed += [check] * slips
            text += needed[-1 - slips] + check * (slips or rng.random() < 0.7) + rng.choice(["", "Yes. "])
        kept = prune(text := f"{text}So the answer is {total}.").text
        assert re.search(".*".join(map(re.escape, [*needed, f"So the answer is {total}."])), kept), text
        saved += len(text) - len(kept)
    assert saved > 1000


@pytest.mark.slow
def test_real_traces_lose_a_quarter_and_keep_their_answers():
    path = ROOT.parent / "shared" / "data" / "reasoning-traces" / "traces.jsonl"
    if not path.is_file():
        pytest.skip("the public reasoning traces are not beside this checkout")
    traces = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()][::5]
    texts = [prune(trace["thinking"], answer=trace["response"]).text for trace in traces]
    assert sum(map(len, texts)) < 0.75 * sum(len(trace["thinking"]) for trace in traces)
    for trace, text in zip(traces, texts, strict=True):
        assert (str(trace["answer"]) in text) == (str(trace["answer"]) in trace["thinking"])
