import json
import random

import pytest

from severa.conversations.formats import json_stream
from severa.conversations.formats.logs import LoggedConversation, UnreadableRow, read_log
from tests.conversations.replay.messages import CLEAN, UNREAD

MANY = [CLEAN, UNREAD, CLEAN]
ROWS = [{"id": i, "messages": messages} for i, messages in enumerate(MANY)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "log").write_bytes(text.encode(encoding, "surrogateescape"))
        return [row.damage or row.messages if isinstance(row, LoggedConversation) else row for row in read_log(path)]

    return read


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_every_layout_gives_the_same_conversations(read, monkeypatch, indent, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    for whole in MANY, ROWS, {"info": {"n": 1.25}, "trials": 12345, "simulations": ROWS, "z": []}:
        assert read(json.dumps(whole, indent=indent)) == MANY
    for one in CLEAN, ROWS[0]:
        assert read(json.dumps(one, indent=indent)) == [CLEAN]
    assert read("\n".join(json.dumps(row, indent=indent) for row in ROWS)) == MANY


def test_json_lines(read):
    assert read(lines(MANY)) == read(lines([{"simulations": ROWS[:2]}, ROWS[2]])) == MANY
    assert read(lines(CLEAN)) == [CLEAN]
    for encoding in "utf-8-sig", "utf-16":
        assert read("\n" + lines(ROWS).replace("\n", "\r\n\r\n"), encoding) == MANY


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"messages": [{"role": "us', "not JSON"),
        ('{"messages": [', "not JSON"),
        ('{"messages": null}', "no conversation"),
        ("5", "no conversation"),
        ('[{"role": "user", "content": "\udce9"}]', "not UTF-8"),
        ("[" * 100_000 + "1", "too deep"),
        ('{"n": ' + "1" * 5000 + "}", "too long"),
    ],
    ids=lambda text: text[:20].encode(errors="replace").decode(),
)
@pytest.mark.parametrize("place", range(3))
def test_a_damaged_line_hides_no_other(read, row, cause, place):
    found = read(lines(ROWS[:place]) + row + "\n" + lines(ROWS[place:]))
    damaged = found.pop(place)
    assert (found, damaged.line) == (MANY, place + 1)
    assert cause in damaged.cause


def test_a_damaged_item_of_an_array_hides_no_other(read):
    text = json.dumps({"simulations": ROWS}, indent=2).replace('"id": 1,', '"id": oops,')
    first, damaged, last = read(text)
    assert first == last == CLEAN
    assert "oops" in text.split("\n")[damaged.line - 1]


def test_a_damaged_message_spoils_its_conversation(read):
    assert [type(row) for row in read(lines(CLEAN[:2]) + "{oops\n" + lines(CLEAN[2:]))] == [UnreadableRow]


def test_a_file_that_is_cut_short_never_reads_as_whole(read):
    rng = random.Random(0)
    for whole in CLEAN, MANY, {"simulations": ROWS}:
        text = json.dumps(whole, indent=rng.choice([None, 1]))
        for end in [*rng.sample(range(1, len(text)), 40), len(text) - 1]:
            assert UnreadableRow in map(type, read(text[:end]))


def test_a_row_past_the_limit_is_passed_over(read, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_ROW", 2000)
    found = read(lines([ROWS[0], ROWS[1], CLEAN * 20, ROWS[2]]))
    assert found.pop(2).line == 3
    assert found == MANY


@pytest.mark.slow
def test_a_document_of_brackets_that_never_close_is_not_read_again_for_each(read):
    rows = read("[\n" * 20_000)
    assert len(rows) < 300 and "over 200 places" in rows[-1].cause
