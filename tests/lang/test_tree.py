"""What the walkers take for granted about the tree."""

from typing import get_args

import pytest

from severa.lang import tree as t


def leaves(base):
    subclasses = base.__subclasses__()
    return {leaf for subclass in subclasses for leaf in leaves(subclass)} if subclasses else {base}


@pytest.mark.parametrize(
    ("base", "union"), [(t.Expr, t.AnyExpr), (t.Stmt, t.AnyStmt), (t.Declaration, t.AnyDeclaration)]
)
def test_every_node_is_in_the_union_that_walkers_must_cover(base, union):
    assert leaves(base) == set(get_args(union))
