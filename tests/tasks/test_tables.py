"""Files as people and spreadsheets save them read like clean ones, and bad ones are refused at their line."""

import contextlib
from fractions import Fraction

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from severa.errors import DataError
from severa.tasks import tables
from severa.tasks.tables import read_table

CLEAN = 'x,unit_name\n1.5,café\n2,"a, b"\n'
CELLS = {"x": ["1.5", "2"], "unit_name": ["café", "a, b"]}


def read(folder, content, name="data.csv", wanted=("x", "unit_name")):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, wanted)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "parts",
    [
        ("unit_name,x\na,1\n", "a,2\n"),
        ("unit_name,x\na,1\n", "unit_name,x\r\n", '"a",2\r\n'),
        ("x,unit_name\n1,a\n2,", "a\n"),
        ('{"unit_name": "a", "x": "1"}\n', '{"unit_name": "a", "x": "2"}\n'),
    ],
)
def test_files_that_were_joined_lose_their_byte_order_marks(tmp_path, parts, encoding):
    joined = b"".join(part.encode(encoding) for part in parts)
    assert read(tmp_path, joined).columns == {"x": ["1", "2"], "unit_name": ["a", "a"]}


SAME_AS_CLEAN = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")},
    "big-endian with its mark": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "semicolons": "x;unit_name\n1.5;café\n2;a, b\n",
    "tabs": "x\tunit_name\n1.5\tcafé\n2\ta, b\n",
    "bars": "x|unit_name\n1.5|café\n2|a, b\n",
    "other spelling of names": CLEAN.replace("x,unit_name", "X,Unit Name"),
    "padding": '"x"  , unit_name \n 1.5 ,  café\n 2   ,  "a, b"  \n',
    "empty rows": '\nx,unit_name\n\n1.5,café\n,\n  \n2,"a, b"\n,\n',
    "titles": 'sep=,\n# "Exported; today\nx\n,\n' + CLEAN,
    "extra columns": ',unit_name,note,note,x\n0,café,"two\nlines",,1.5\n1,"a, b",,,2\n',
    "trailing separators": 'x,unit_name\n1.5,café,\n2,"a, b",,\n',
    "trailing separator in the header only": CLEAN.replace("name", "name,"),
    "joined files": 'x,unit_name\n1.5,café\nx,unit_name\n2,"a, b"\n',
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_ordinary_csv_reads_like_a_clean_one(form, tmp_path):
    assert read(tmp_path, SAME_AS_CLEAN[form]).columns == CELLS


@pytest.mark.parametrize("name", ["data.json", "data.JSONL", "data.txt"])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('[\n {"x": 0.1,\n "unit_name": "[a"},\n {"X": 2e1, "other": NaN}\n]', [2, 4]),
        ('{"x": 0.1, "unit_name": "[a"}\n\n{"x": 20.0}\n', [1, 3]),
        ('[{"x": 0.1, "unit_name": "[a"}, {"x": 20},]', [1, 1]),
    ],
)
def test_json_is_read_exactly_with_its_lines(name, text, lines, tmp_path):
    table = read(tmp_path, text, name)
    assert (table.columns, table.lines) == ({"x": [Fraction(1, 10), 20], "unit_name": ["[a", None]}, lines)


def test_rows_know_their_first_line(tmp_path):
    table = read(tmp_path, 'Title\n\nx,unit_name\n1,"a\n""b"" ,c"\n\n2,c\n')
    assert (table.header_line, table.lines, table.columns["unit_name"]) == (3, [4, 7], ['a\n"b" ,c', "c"])


def test_names_that_differ_only_in_case_are_kept_apart(tmp_path):
    assert read(tmp_path, "T,t\n1,2\n", wanted=["t", "T"]).columns == {"t": ["2"], "T": ["1"]}
    assert read(tmp_path, "T,y\n1,2\n", wanted=["t", "T"]).columns == {"T": ["1"]}


def test_long_cell(tmp_path):
    assert read(tmp_path, "x\n" + "a" * 200_000).columns == {"x": ["a" * 200_000]}


BAD = [
    ("a.csv", "", "a.csv: the file is empty"),
    ("a.csv", ",,\n,,\n", "a.csv:1: there are no rows"),
    ("a.csv", "x,unit_name\n", "a.csv:1: there are no rows"),
    ("a.csv", b"PK\x03\x04\x14\x00\x08\xff", "a.csv:1: this is binary data"),
    ("a.csv", CLEAN.encode() + "3,é\n".encode("cp1252"), "a.csv:4: this is a binary file or not UTF-8 text"),
    ("a.csv", b"\xef\xbb\xbfx\r1\r\xe9", "a.csv:3: this is a binary file or not UTF-8 text"),
    ("a.csv", CLEAN.encode("utf-16") + b"\x00\xd8a\x00", "a.csv:4: this is a binary file or not UTF-8 text"),
    ("a.csv", CLEAN.encode("utf-16-be"), "a.csv:1: this is binary data, or UTF-16 with no byte-order mark"),
    ("a.csv", "x,unit_name,x\n1,a,2\n", "a.csv:1: columns 1 and 3 are both named `x`"),
    ("a.csv", "x,unit_name\n1,a\n2\n", "a.csv:3: this row has 1 cell, but the header has 2"),
    ("a.csv", "x,unit_name\n1,5,a\n", "a.csv:2: this row has 3 cells"),
    ("a.csv", "x,unit_name,\n1,5,a,\n", "a.csv:2: this row has 4 cells"),
    ("a.csv", 'x,unit_name\n1,"a\n2,b\n', "a.csv:2: a quoted cell is not closed"),
    ("a.json", "[]", "a.json:1: there are no rows"),
    ("a.json", "[\n1]", "a.json:2: this example is not a JSON object"),
    ("a.json", '[{"x": 1}\n{"x": 2}]', "a.json:2: cannot read the JSON at column 1: expecting ','"),
    ("a.json", '[{"x": 1},\n', "a.json:2: cannot read the JSON at column 1: expecting the array"),
    ("a.json", '[{"x": 1}]\n[{"x": 2}]', "expecting the array, and the file, to end"),
    ("a.json", '// note\n[{"x": 1}]', "a.json:1: cannot read the JSON at column 1: comments"),
    ("a.json", "[" * 10_000, "column 101: nested more than 100 deep"),
    ("a.jsonl", '{"x": 1}\n{"x": 1, "x": 2}', "a.jsonl:2: cannot read the JSON at column 1: the key `x` occurs twice"),
    ("a.jsonl", '{"x": 1e999999999}', "`1e999999999` is out of range"),
    ("a.jsonl", '{"x": ' + "9" * 5000 + "}", "is out of range"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[message for *_, message in BAD])
def test_bad_file_is_refused_with_place_and_fix(name, content, message, tmp_path):
    with pytest.raises(DataError, match="\n  help: ") as refusal:
        read(tmp_path, content, name)
    assert message in str(refusal.value)


def test_missing_file_folder_and_oversized_file(tmp_path, monkeypatch):
    for path in (tmp_path / "gone.csv", tmp_path):
        with pytest.raises(DataError, match="cannot read the data"):
            read_table(path, ["x"])
    monkeypatch.setattr(tables, "MAX_BYTES", 2**20)
    with pytest.raises(DataError, match="larger than 1 MiB"):
        read(tmp_path, "x\n" + "1\n" * 2**19)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(content=st.binary() | st.text('x1.,;"\n\r \t[]{}:\\é'), name=st.sampled_from(["a.csv", "a.json"]))
def test_any_content_gives_a_table_or_a_data_error(content, name, tmp_path):
    with contextlib.suppress(DataError):
        table = read(tmp_path, content, name)
        assert all(len(cells) == len(table.lines) for cells in table.columns.values())
