"""Other packages override methods of the runtime's classes. If one is renamed, its override is silently never run."""

import ast
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).resolve().parents[2]

# What is overridden, by its base class. A subclass's own helpers are not here.
OVERRIDDEN = {
    "severa.runtime.compiler:Compiler": {"_expression", "_routine"},
    "severa.runtime.expressions:ExpressionCompiler": {"expr", "_domain_values", "_inlined"},
    "severa.runtime.guards:Guard": {"_fall_back", "_objection"},
    "severa.runtime.machine:Machine": {"_check_ensures", "guard"},
    "severa.runtime.state:RunState": {"is_deep", "tick"},
}


def subclasses_outside_the_runtime():
    """Each base class, with the syntax of a class that extends it. Reading the source loads no heavy library."""
    for path in [*(ROOT / "severa").rglob("*.py"), *(ROOT / "tools").rglob("*.py")]:
        text = path.read_text("utf-8")
        if "from severa.runtime." not in text or path.parent.name == "runtime":
            continue
        body = ast.parse(text).body
        imported = {
            alias.asname or alias.name: f"{node.module}:{alias.name}"
            for node in body
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("severa.runtime.")
            for alias in node.names
        }
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from ((imported[name], node) for name in map(ast.unparse, node.bases) if name in imported)


@pytest.mark.slow
def test_each_overridden_method_still_exists_on_its_base_and_is_listed():
    found = {}
    for base_name, subclass in subclasses_outside_the_runtime():
        base = resolve_name(base_name)
        for member in subclass.body:
            if isinstance(member, ast.Assign):
                name = ast.unparse(member.targets[0])
            elif isinstance(member, ast.FunctionDef) and not member.name.startswith("__"):
                name = member.name
            else:
                continue
            if not hasattr(base, name):
                continue
            found.setdefault(base_name, set()).add(name)
            if isinstance(member, ast.FunctionDef):
                parameters = inspect.signature(getattr(base, name)).parameters
                assert len(member.args.args) == len(parameters), f"{subclass.name}.{name} differs from its base"
    assert found == OVERRIDDEN
