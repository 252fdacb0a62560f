"""The examples in the planners' docstrings are true."""

import re
from pathlib import Path

import pytest

from severa.analysis.terms import tidy_names
from severa.lang.printer import show
from severa.search import fallbacks
from severa.search.fallbacks import solver
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.workspace import FallbackGoal, PlannerWorkspace
from tests.support import program_of

# An example is a line `r: TYPE ensures CONTRACT`, and then a line `-> TERM` for each repair that it shows.
EXAMPLE = re.compile(r"^ +r: (.+?) ensures (.+)\n((?: +-> .+\n)+)", re.MULTILINE)
EXAMPLES = [
    pytest.param(*found, id=f"{path.stem}: {found[1]}")
    for path in sorted(Path(fallbacks.__file__).parent.glob("*.py"))
    for found in EXAMPLE.findall(path.read_text(encoding="utf-8"))
]

# What the examples may mention.
INPUTS = {
    "lo": "int",
    "hi": "int",
    "n": "int",
    "limit": "real",
    "vip": "bool",
    "greeting": "string",
    "xs": "seq<int>",
    "names": "seq<string>",
    "allowed": "set<int>",
    "required": "set<int>",
    "stock": "multiset<int>",
}
DECLARATIONS = """
datatype Decision = Refund(amount: int) | Decline
function Total(s: seq<int>): int { if |s| == 0 then 0 else s[0] + Total(s[1..]) }
"""


def bare(term: str) -> str:
    """The term without the types, brackets and spaces that the printer adds and the examples leave out."""
    return re.sub(r": (int|string|set<int>|seq<int>)|<int>|[()\s]", "", term)


def repairs(type: str, contract: str) -> list[str]:
    words = re.findall(r"\w+", contract)
    params = ", ".join(f"{name}: {INPUTS[name]}" for name in INPUTS if name in words)
    agent = f"method {{:agent}} A({params}) returns (r: {type}) ensures {contract}\n"
    space = PlannerWorkspace(program_of(DECLARATIONS + agent))
    goal = FallbackGoal.of(space, space.agent.params, (), space.agent.results, space.agent.ensures)
    terms = solver.TermSolver(ContractReader(space), goal, check_time=lambda: None).repairs(cautious=False)
    return [show(tidy_names(term, space.taken)) for term in terms]


def test_the_examples_are_found():
    assert len(EXAMPLES) > 20


@pytest.mark.slow
@pytest.mark.parametrize(("type", "contract", "shown"), EXAMPLES)
def test_a_rule_proposes_the_terms_that_its_docstring_shows(type, contract, shown):
    proposed = repairs(type, contract)
    for line in shown.splitlines():
        pieces = bare(line).removeprefix("->").split("...")
        pattern = ".*".join(map(re.escape, pieces))
        assert any(re.fullmatch(pattern, bare(term)) for term in proposed), (line, proposed)
