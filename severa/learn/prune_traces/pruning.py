"""Prunes one trace: builds its graph, applies the paper's two rules, and spares what the answer needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import networkx as nx
from pydantic import Field

from severa.errors import SeveraError
from severa.learn.prune_traces.graphs import (
    PROGRESS,
    REVIEW,
    Graph,
    GraphBuilder,
    Node,
    build_graph,
    graph_error,
    summarize,
)
from severa.learn.prune_traces.reviews import TraceAnalysis, analyze_trace
from severa.learn.prune_traces.steps import SplitMode, split_steps
from severa.settings import SettingsModel

BRANCH_RULE = "branch"
DEPTH_RULE = "depth"


class PruneSettings(SettingsModel):
    """How a trace is split and pruned."""

    descendants: int = Field(
        default=2, description="The branch rule's k: a review node with fewer descendants is cut. 0 turns the rule off."
    )
    depth: float = Field(
        default=0.9,
        description="The depth rule's m: a review node that lies deeper than this share of the answer's depth is cut.",
    )
    split: SplitMode = Field(
        default="sentences",
        description="A step is a sentence, or runs from one of the paper's trigger words to the next.",
    )
    protect: bool = Field(
        default=True,
        description="Keep every ancestor of the answer. The answer and the corrections in the text stay in any case.",
    )


DEFAULTS = PruneSettings()
PAPER = PruneSettings(split="triggers", protect=False)


@dataclass(frozen=True)
class PrunedTrace:
    """A trace, its graph, and which of its steps are kept."""

    steps: Sequence[str]
    """All the steps. Joined, they are the trace as it was given."""
    kept: Sequence[int]
    """Indices into `steps`, rising."""
    graph: Graph
    """The whole graph. A node that was cut has the rules as its `cut`; one that was spared has why as `spared`."""
    failure: str = ""
    """Why the builder's graph could not be used. If there is a reason, nothing was cut."""

    @property
    def text(self) -> str:
        """The trace without the steps that were cut."""
        return "".join(self.steps[index] for index in self.kept)

    @property
    def nodes(self) -> int:
        """How many nodes the whole graph has."""
        return len(self.graph)

    @property
    def review_nodes(self) -> int:
        """How many of them are reviews, cut or kept."""
        return sum(kind == REVIEW for _, kind in self.graph.nodes(data="kind"))


def prune(
    thinking: str, settings: PruneSettings = DEFAULTS, *, builder: GraphBuilder | None = None, answer: str = ""
) -> PrunedTrace:
    """Cut the redundant reviews from one trace of reasoning.

    Args:
        thinking: The reasoning.
        settings: How it is split into steps, and the rules' thresholds.
        builder: Makes the graph. By default it is read from the wording, with no model.
        answer: The reply that followed the reasoning, or just its result. It helps to find the final answer.

    >>> prune("Tom has 3 + 4 = 7 pens. Wait, let me check. 4 + 3 = 7. Correct. So the answer is 7.").text
    'Tom has 3 + 4 = 7 pens. So the answer is 7.'
    """
    steps = split_steps(thinking, settings.split)
    if not thinking.strip():
        return PrunedTrace(steps, range(len(steps)), nx.DiGraph())
    analysis = analyze_trace(steps, answer)
    if builder is None:
        graph, failure = build_graph(analysis), ""
    else:
        graph, failure = _build_checked(builder, analysis)

    node_of_step = {index: node for node, indices in graph.nodes(data="steps") for index in indices}
    answer_node = node_of_step[analysis.ending.final[-1]]
    graph.nodes[answer_node]["final"] = True

    # The rules propose what to cut, and then whatever the answer needs is spared.
    redundant = redundant_reviews(graph, answer_node, settings)
    protected = nx.ancestors(graph, answer_node) if settings.protect else set()
    spared = _spared_nodes(graph, analysis, node_of_step, set(redundant), protected)
    nx.set_node_attributes(graph, {node: rules for node, rules in redundant.items() if node not in spared}, "cut")
    nx.set_node_attributes(graph, spared, "spared")
    kept = [index for index in range(len(steps)) if "cut" not in graph.nodes[node_of_step[index]]]
    return PrunedTrace(steps, kept, graph, failure)


def redundant_reviews(graph: Graph, answer_node: Node, settings: PruneSettings) -> dict[Node, tuple[str, ...]]:
    """The review nodes that the paper's rules would cut, each with the rules that would. Both see the whole graph."""
    # A node's depth is its shortest distance from a root, by breadth-first search.
    roots = [node for node, parents in graph.in_degree if not parents]
    depths = {node: depth for depth, layer in enumerate(nx.bfs_layers(graph, roots)) for node in layer}
    answer_depth = depths[answer_node]
    redundant = {}
    for node, kind in graph.nodes(data="kind"):
        if kind != REVIEW or node == answer_node:
            continue
        rules = []
        # Counting stops at k, or a long trace would take quadratic time.
        descendants = len(list(islice(nx.dfs_edges(graph, node), settings.descendants)))
        if descendants < settings.descendants:
            rules.append(BRANCH_RULE)
        if answer_depth > 0 and depths[node] / answer_depth > settings.depth:
            rules.append(DEPTH_RULE)
        if rules:
            redundant[node] = tuple(rules)
    return redundant


def _build_checked(builder: GraphBuilder, analysis: TraceAnalysis) -> tuple[Graph, str]:
    """The builder's graph; or, if that cannot be used, a graph of one node, from which nothing is cut, and why."""
    step_count = len(analysis.steps)
    try:
        graph = builder(analysis)
        failure = graph_error(graph, step_count)
        if not failure:
            return graph, ""
    except SeveraError:  # a misconfigured model or a spent budget would be the same for every trace
        raise
    except Exception as error:
        failure = str(error) or type(error).__name__
    whole = nx.DiGraph()
    whole.add_node(1, kind=PROGRESS, steps=list(range(step_count)), summary=summarize(analysis.steps[0]))
    return whole, failure


def _spared_nodes(
    graph: Graph, analysis: TraceAnalysis, node_of_step: dict[int, Node], redundant: set[Node], protected: set[Node]
) -> dict[Node, str]:
    """The redundant nodes that must stay, and why. This rests on the text, so it holds whatever the builder made."""
    spared = dict.fromkeys(protected & redundant, "the answer depends on it")
    corrections = [index for review in analysis.reviews if review.outcome == "corrects" for index in review.steps]
    answers = [*analysis.ending.final, *analysis.ending.stated]
    for index in corrections:
        if node_of_step[index] in redundant:
            spared[node_of_step[index]] = "it makes a correction"
    for index in answers:
        if node_of_step[index] in redundant:
            spared[node_of_step[index]] = "it gives the answer"

    # A backward slice: whatever first works out a value that a kept node uses is kept too, and so on.
    worklist = [node for node in graph if node not in redundant or node in spared]
    while worklist:
        steps = graph.nodes[worklist.pop()]["steps"]
        values = {value for index in steps for value in analysis.cues[index].values}
        for source in {node_of_step[analysis.origins[value]] for value in values}:
            if source in redundant and source not in spared:
                spared[source] = "a step that stays uses a value from it"
                worklist.append(source)
    return spared
