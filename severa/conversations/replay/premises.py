"""When a rule applies: the condition under which it demands anything of a move.

`a.Cancel? ==> Pending(k, a.id)` applies to cancellations. A log that holds none says nothing about that rule.
"""

from __future__ import annotations

from dataclasses import replace

from severa.analysis.terms import FALSE, TRUE, all_of, any_of, inlined, not_, predicate_body
from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.ghosts import erase
from severa.lang.program import Program

_MAX_UNFOLDED_CALLS = 200


def premise(program: Program, clause: t.Expr) -> t.Expr:
    """Return the condition under which a clause applies, as an expression in the clause's variables.

    It is well-formed wherever the clause holds, since it tests the same conditions in the same order.
    """
    return _PremiseBuilder(program).premise(erase(program, clause))


def is_constructor_test(program: Program, e: t.Expr) -> bool:
    """Whether a condition only tells constructors apart, as `a.Say?` and `IsWrite(a)` do."""
    match e:
        case t.Literal():
            return True
        case t.Field(t.Name(), name):
            return name.endswith("?")
        case t.Unary("!", part) | t.Let(body=part):
            return is_constructor_test(program, part)
        case t.Binary("&&" | "||" | "==>", left, right):
            return is_constructor_test(program, left) and is_constructor_test(program, right)
        case t.Conditional(condition, then, otherwise):
            return all(is_constructor_test(program, part) for part in (condition, then, otherwise))
        case t.FunctionCall(_, [t.Name()]) if body := predicate_body(program, e):
            return is_constructor_test(program, body)
    return False


class _PremiseBuilder:
    """Finds the premise of one clause, within a budget of unfolded calls."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._calls_seen = 0

    def premise(self, e: t.Expr) -> t.Expr:
        """Return when `e` applies. docs/guide/replay.md has these cases as a table."""
        match e:
            case t.Literal(_, value):
                return FALSE if value else TRUE  # `true` demands nothing
            case t.Binary("==>", left, right):
                return all_of([left, self.premise(right)])
            case t.Binary("||", left, right) if self._is_implication(left, right):
                return all_of([not_(left), self.premise(right)])
            case t.Unary("!", t.Binary("&&", left, right)):
                return all_of([left, self.premise(not_(right))])
            case t.Binary("&&", left, right):
                return any_of([self.premise(left), self.premise(right)])
            case t.Conditional(_, then, otherwise):
                if_true = self.premise(then)
                if_false = self.premise(otherwise)
                return TRUE if if_true == if_false == TRUE else replace(e, then=if_true, otherwise=if_false)
            case t.Let(body=body):
                inner = self.premise(body)
                return TRUE if inner == TRUE else replace(e, body=inner)
            case t.Comprehension("forall", body=body):
                for_some = replace(e, kind="exists", body=self.premise(body))
                can_run = finite_domains(self._program, for_some)
                return for_some if can_run else TRUE
            case t.FunctionCall():
                self._calls_seen += 1
                if self._calls_seen > _MAX_UNFOLDED_CALLS:
                    return TRUE
                if definition := predicate_body(self._program, e):
                    return self.premise(inlined(self._program, e, definition))
        # Anything else is one plain demand, which every move has to meet.
        return TRUE

    def _is_implication(self, left: t.Expr, right: t.Expr) -> bool:
        """Whether `left || right` reads as one. `!p || q` and `a.Say? || q` do; `x == 1 || x == 2` is one demand."""
        if isinstance(left, t.Unary) or (isinstance(left, t.Binary) and left.op in ("!=", "!in")):
            return True
        return is_constructor_test(self._program, left) and not is_constructor_test(self._program, right)
