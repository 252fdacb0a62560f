"""The paper's rules on a given graph, and the splitting into steps."""

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.errors import UsageError
from severa.learn.prune_traces.pruning import PAPER, PruneSettings, prune, redundant_reviews
from severa.learn.prune_traces.steps import split_steps

ORDER = "ABCDEFGHIJZ"


def graph_of(edges, reviews, order):
    graph = nx.DiGraph(tuple(edge) for edge in edges.split())
    for index, node in enumerate(order):
        graph.add_node(node, kind="review" if node in reviews else "progress", steps=[index])
    return graph


def worked_example(_=None):
    return graph_of("AB BC BD DE EF FG GZ GH HI IJ", "CDHIJ", ORDER)


def test_the_worked_example_names_each_rule():
    both = ("branch", "depth")
    assert redundant_reviews(worked_example(), "Z", PAPER) == {"C": ("branch",), "H": ("depth",), "I": both, "J": both}


@pytest.mark.parametrize("chosen", [PAPER, PruneSettings()])
def test_the_worked_example_is_written_back_in_order(chosen):
    pruned = prune("".join(f"Then {node}. " for node in ORDER), chosen, builder=worked_example)
    assert pruned.text == "".join(f"Then {node}. " for node in "ABDEFGZ")
    assert (pruned.nodes, pruned.review_nodes) == (11, 5)


def test_both_comparisons_are_strict():
    assert "H" not in redundant_reviews(worked_example(), "Z", PruneSettings(descendants=2, depth=1.0))
    assert redundant_reviews(worked_example(), "Z", PruneSettings(descendants=3, depth=1.0))["H"] == ("branch",)


def test_depth_is_the_shortest_distance_and_descendants_count_once():
    graph = graph_of("AB BC CD DR AR DZ RX RY XY", "R", "ABCDRXYZ")
    assert redundant_reviews(graph, "Z", PAPER) == {}
    assert redundant_reviews(graph, "Z", PruneSettings(descendants=3)) == {"R": ("branch",)}


def test_the_depth_rule_does_nothing_if_the_answer_is_a_root():
    assert redundant_reviews(graph_of("AR RB BC", "R", "ARBCZ"), "Z", PAPER) == {}


def test_ancestors_of_the_answer_are_protected_unless_that_is_turned_off():
    def chain(_):
        return graph_of("AR RZ", "R", "ARZ")

    assert prune("Then A. Then R. Then Z.", builder=chain).kept == [0, 1, 2]
    assert prune("Then A. Then R. Then Z.", PAPER, builder=chain).kept == [0, 2]


@pytest.mark.parametrize("wrong", [{"depth": float("nan")}, {"descendants": -1}, {"split": "words"}])
def test_bad_settings_are_refused(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        PruneSettings.checked(**wrong)


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        ("triggers", ["It is so. Sometimes it is. ", "So it is, So to say.\n", "But wait, no. ", "Let\u2019s see."]),
        ("triggers", ["Run:\n```\nWait here.\nSo on.\n```\n", "Then stop."]),
        ("triggers", ["It is 7.\xa0", "Wait."]),
        ("triggers", ["Run:\n```\nWait, never closed.\nSo on."]),
        ("sentences", ["\n It is 3.5, e.g. Half of 7.\r\n", "1. Take 9! / (6! 2! C! V!).\n", "$$a.\nB$$ ends. ", "ok"]),
    ],
)
def test_steps(kind, steps):
    assert split_steps("".join(steps), kind) == steps


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["So", "x", ". ", "\n", "```", "$$", "\\[", "\\]", "! ", " ", "1"])).map("".join))
def test_the_steps_joined_are_the_text(text):
    assert "".join(split_steps(text)) == "".join(split_steps(text, "triggers")) == text
