import csv
import io
import random
from fractions import Fraction

import pytest

from severa.errors import DataError
from severa.proof.gate import read_spec
from severa.runtime.public import to_json
from severa.tasks.examples import Example, data_file, split, split_for

CURVE = "method {:agent} Curve(x: real) returns (y: real)"


def one_cell(spec, rows, type, cell):
    text = io.StringIO()
    csv.writer(text).writerows([["v", "y"], [cell, "0"]])
    return rows(spec(f"method {{:agent}} A(v: {type}) returns (y: int)"), text.getvalue())[0].inputs["v"]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("d.csv", "note,y,x\nfirst,0.1,1234.5\n", 2),
        ("d.csv", "Readings\n\nX;Y\n1.234,5;0,1\n", 4),
        ("d.json", '[\n{"x": 1234.5, "y": "1/10", "note": null}]', 2),
        ("d.jsonl", '{"y": 1e-1, "x": 1234.5}\n', 1),
    ],
)
def test_reads_exact_values_by_name(spec, rows, name, text, line):
    assert rows(spec(CURVE), text, name) == [Example({"x": Fraction(2469, 2)}, {"y": Fraction(1, 10)}, line)]


@pytest.mark.parametrize(
    ("type", "cell", "form"),
    [
        ("int", "-3.0", -3),
        ("nat", "1,234", 1234),
        ("bool", "Yes", True),
        ("bool", "FALSE", False),
        ("bool", "0", False),
        ("string", "007", "007"),
        ("string", "", ""),
        ("char", "é", "é"),
        ("seq<real>", "[0.1, 2]", [0.1, 2]),
        ("set<string>", '["b", "a"]', ["a", "b"]),
        ("map<string, nat>", '{"a": 1}', {"a": 1}),
        ("(int, bool)", "[1, true]", [1, True]),
        ("Verdict", "Keep", "Keep"),
        ("Verdict", "send back", "SendBack"),
        ("Verdict", '{"kind": "Refund", "cents": 5}', {"kind": "Refund", "cents": 5}),
        ("Option<int>", "", None),
        ("Option<int>", "NA", None),
        ("Option<int>", "4", 4),
        ("Option<string>", "None", "None"),
        ("Option<string>", "", None),
        ("Option<Verdict>", "n/a", "n/a"),
    ],
)
def test_a_cell_is_read_by_its_type(spec, rows, type, cell, form):
    assert to_json(one_cell(spec, rows, type, cell)) == form


@pytest.mark.parametrize(
    ("type", "cell", "cause"),
    [
        ("real", "tall", "`tall` is not a number"),
        ("real", "NaN", "`NaN` is not a number"),
        ("real", "1,234", "`1,234` could be a decimal or thousands"),
        ("real", "", "the cell is empty"),
        ("int", "2.5", "`2.5` is not a whole number"),
        ("nat", "-1", "expected an integer of at least 0, found -1"),
        ("bool", "maybe", "`maybe` is not true or false"),
        ("char", "ab", "expected one character"),
        ("seq<int>", "1 2", "`1 2` is not the JSON of a `seq<int>`"),
        ("seq<int>", '[1, "a"]', "`[1]`: expected an integer"),
        ("Verdict", "Burn", "`Burn` is none of `Keep`, `SendBack`, `n/a`"),
    ],
)
def test_a_bad_cell_is_named_with_its_place_and_cause(spec, rows, type, cell, cause):
    with pytest.raises(DataError) as caught:
        one_cell(spec, rows, type, cell)
    assert f"data.csv:2: column `v`: {cause}" in str(caught.value)


def test_errors_come_several_at_a_time(spec, rows):
    with pytest.raises(DataError) as caught:
        rows(spec(CURVE), "x,y\n1,2\n" + "a,b\n" * 30)
    message = str(caught.value)
    assert ":3: column `x`" in message and ":7: column `y`" in message and ":8:" not in message
    assert message.endswith("Only the first 10 faults are shown.")


def test_a_missing_column_is_named_with_those_that_are_there(spec, rows):
    with pytest.raises(DataError, match=r"(?s):1: there is no column `x`.*`time`, `height`.*no column `y`"):
        rows(spec(CURVE), "time,height\n1,2\n")


def test_a_total_is_not_taken_for_an_example(spec, rows):
    with pytest.raises(DataError, match=":4: the last row looks like a total"):
        rows(spec(CURVE), "run,x,y\na,1,2\nb,3,4\nTotal,4,6\n")
    assert len(rows(spec(CURVE), "op,x,y\nsum,1,2\nmax,3,4\nsum,4,6\n")) == 3


def test_a_missing_key_is_an_error_unless_its_type_allows_none(spec, rows):
    program = spec("method {:agent} A(x: int, hint: Option<int>) returns (y: int)")
    first = '{"x": 1, "hint": 2, "y": 3}\n'
    assert [to_json(e.inputs["hint"]) for e in rows(program, first + '{"x": 1, "y": 3}', "d.jsonl")] == [2, None]
    with pytest.raises(DataError, match=":2: column `y`: the value is missing"):
        rows(program, first + '{"x": 1}', "d.jsonl")


def test_a_json_string_is_read_like_a_cell_unless_text_is_wanted(spec, rows):
    program = spec("method {:agent} A(n: int, x: real, note: Option<string>) returns (v: Verdict)")
    [example] = rows(program, '{"n": " 12", "x": "1.234", "note": "", "v": "keep "}', "d.jsonl")
    assert to_json(example.inputs | example.outputs) == {"n": 12, "x": 1.234, "note": "", "v": "Keep"}


def test_a_doubtful_decimal_mark_is_taken_from_other_cells_or_refused(spec, rows):
    assert rows(spec(CURVE), "x;y\n1.234;0,5\n")[0].inputs["x"] == 1234
    assert rows(spec(CURVE), "x,y\n1.234,5\n")[0].inputs["x"] == Fraction("1.234")
    with pytest.raises(DataError, match="could be a decimal or thousands"):
        rows(spec(CURVE), "x;y\n1.234;5\n")


def test_the_data_file_is_beside_the_file_that_names_it(tmp_path, spec):
    (tmp_path / "task").mkdir()
    (tmp_path / "task" / "inner.dfy").write_text('method {:agent} {:data "d.csv"} A(x: int) returns (y: int)')
    (tmp_path / "outer.dfy").write_text('include "task/inner.dfy"')
    assert data_file(read_spec(tmp_path / "outer.dfy")) == tmp_path / "task" / "d.csv"
    assert data_file(spec(CURVE)) is None


def table(values):
    return [Example({"x": x}, {"y": 2 * x}, line) for line, x in enumerate(values)]


def inputs(parts):
    return [sorted(example.inputs["x"] for example in part) for part in parts]


@pytest.mark.parametrize(
    ("count", "sizes"), [(2, [1, 1, 0]), (3, [2, 1, 0]), (49, [39, 10, 0]), (50, [35, 10, 5]), (600, [420, 120, 60])]
)
def test_each_row_is_in_one_part(count, sizes):
    parts = split(table(range(count)))
    assert list(map(len, parts)) == sizes
    assert sorted(example.line for part in parts for example in part) == list(range(count))


@pytest.mark.parametrize(("count", "sizes"), [(2, [1, 1, 0]), (3, [1, 1, 1]), (20, [14, 4, 2])])
def test_a_small_file_can_have_a_test_part_too(count, sizes):
    assert list(map(len, split(table(range(count)), fewest_for_test=1))) == sizes


def test_an_unlabelled_file_has_all_of_the_results_or_none(spec, rows):
    program = spec("method {:agent} A(x: int) returns (y: int, z: int)")
    assert rows(program, "x\n1\n", labelled=False) == [Example({"x": 1}, {}, 2)]
    with pytest.raises(DataError, match="no column `z`"):
        rows(program, "x,y\n1,2\n", labelled=False)


def test_a_single_row_both_trains_and_validates():
    assert inputs(split(table([7]))) == [[7], [7], []]


def test_the_split_does_not_depend_on_the_order_of_rows():
    values = list(range(200))
    before = inputs(split(table(values)))
    random.Random(0).shuffle(values)
    assert inputs(split(table(values))) == before


def test_every_part_spans_a_sorted_file():
    assert all(part[0] < 100 and part[-1] > 500 for part in inputs(split(table(range(600)))))


def test_rows_with_the_same_inputs_are_in_one_part():
    measured = [Example({"x": line % 60}, {"y": line}, line) for line in range(600)]
    parts = split(measured)
    assert [len(set(part)) for part in inputs(parts)] == [42, 12, 6]
    assert list(map(len, parts)) == [420, 120, 60]
    assert inputs(split(measured[::-1])) == inputs(parts)


@pytest.mark.parametrize(("distinct", "sizes"), [(1, [1, 1, 0]), (2, [1, 1, 0]), (4, [3, 1, 0]), (5, [3, 1, 1])])
def test_a_file_with_few_different_inputs_has_some_to_train_on(distinct, sizes):
    assert [len(set(part)) for part in inputs(split(table([*range(distinct)] * 60)))] == sizes


def test_inputs_are_the_same_however_they_are_written(spec, rows):
    program = spec("method {:agent} A(x: real, m: map<string, int>, s: set<int>) returns (y: int)")
    text = '{"x": 0.5, "m": {"a": 1, "b": 2}, "s": [1, 9], "y": 0}\n'
    text += '{"x": "1/2", "m": {"b": 2, "a": 1}, "s": [9, 1], "y": 1}'
    first, second = rows(program, text, "d.jsonl")
    assert first.input_key == second.input_key


def test_distinct_rows_are_dealt_as_in_stored_bundles():
    assert inputs(split(table(range(50))))[2] == [9, 11, 30, 34, 44]


@pytest.mark.parametrize("type", ["nat", "int", "Option<nat>"])
@pytest.mark.parametrize("text", ["n,y\n25.000,1\n", "n,y\n25.000,1.5\n", "n;y\n25.000;1\n", "n;y\n25,000;1,5\n"])
def test_three_decimals_in_a_column_of_whole_numbers_are_ambiguous(spec, rows, type, text):
    with pytest.raises(DataError, match=r":2: column `n`: `25.000` .* ambiguous: write 25 or 25000"):
        rows(spec(f"method {{:agent}} A(n: {type}) returns (y: real)"), text)


@pytest.mark.parametrize(
    ("text", "value"),
    [("n,y\n25.000,1\n0.000,2\n", 25), ("n,y\n25.000,1\n1.250.000,2\n", 25_000), ("n;y\n25.000;1,5\n", 25_000)],
)
def test_other_cells_can_settle_a_whole_number(spec, rows, text, value):
    assert rows(spec("method {:agent} A(n: nat) returns (y: real)"), text)[0].inputs["n"] == value


@pytest.mark.parametrize(
    ("type", "values", "learnt"),
    [("real", "12", 2), ("real", "12345", 3), ("bool", "tf", 2), ("Size", "ABCDE", 5)],
)
def test_a_formula_is_not_denied_a_category_or_its_second_point(spec, rows, type, values, learnt):
    program = spec(f"datatype Size = A | B | C | D | E method {{:agent}} F(x: {type}) returns (y: int)")
    parts = split_for(program, rows(program, "x,y\n" + "".join(f"{value},1\n" for value in values * 10)))
    assert len({example.input_key for example in parts.train}) == learnt
