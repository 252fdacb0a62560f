"""The edge cases reach the values at which an extern or a contract is likely to go wrong."""

from severa.analysis.generate import EdgeCases, ValueGenerator
from severa.analysis.terms import seq_of
from severa.lang.types import INT, STRING
from tests.support import program_of


def edge_cases(type, program="function F(): int { 0 }"):
    generator = ValueGenerator(program_of(program))
    return [generator.value(type, EdgeCases(generator, type, extreme=False)) for _ in range(200)]


def test_a_long_literal_is_drawn_whole():
    literal = "".join(map(str, range(70)))
    assert literal in edge_cases(STRING, f'function F(): string {{ "{literal}" }}')


def test_a_deeply_nested_list_is_not_always_tiny():
    cubes = edge_cases(seq_of(seq_of(seq_of(INT))))
    assert max(len(row) for cube in cubes for plane in cube for row in plane) == 5
