"""`severa prune traces`, and its pictures."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import severa
from severa.learn.prune_traces.picture import draw
from severa.learn.prune_traces.pruning import prune
from severa.runtime.trace import GuardCall, Sample, Trace

LONG = "3 + 4 = 7. Wait, let me check. 4 + 3 = 7. Correct. So the answer is 7."
SHORT = "3 + 4 = 7. So the answer is 7."


def written():
    return Path("out.jsonl").read_bytes().decode()


def texts_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.tag.endswith("}text")]


def test_all_but_the_reasoning_is_copied_as_it_is_written(command):
    rows = (
        f'{{"n":1.10,  "big":1e999, "q":"\\u00e9 \\"{LONG}", "Thinking":"é \\ud800 {LONG}"}}\r\n\r\n'
        f'{{"thinking": null}}\r\n[1]\r\n{{"thinking": ""}}\r\n{{"thinking": "{LONG}"}}'
    )
    done = command(f"\ufeffMy traces\r\n{rows}", "--json")
    assert written() == rows.replace(f"ud800 {LONG}", f"ud800 {SHORT}").replace(f': "{LONG}', f': "{SHORT}')
    found = json.loads(done.stdout)
    assert (found["rows"], found["traces"], found["shortened"]) == (5, 2, 2)
    assert [one["line"] for one in found["each"]] == [2, 7]
    assert found["saved"] == 1 - found["tokens_after"] / found["tokens_before"] > 0.5
    assert "My traces" in done.stderr


def call(text):
    return GuardCall("A/G#1", "G", "Llm", samples=[Sample({"reasoning": LONG}, True, text="7", reasoning=text)])


def chat(reply):
    return {"messages": [{"role": "user", "content": f"<think>{LONG}</think>"}, {"role": "assistant", **reply}]}


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (lambda text: {"thinking": text, "reasoning": LONG}, []),
        (lambda text: {"cot": text, "thinking": LONG}, ["--field", "cot"]),
        (lambda text: {"a": [{"b": text}, {"b": [text, text]}]}, ["--field", "a.b"]),
        (lambda text: {"text": f"Q <think>\n{text}\n</think>{LONG}<think>{text}"}, []),
        (lambda text: {"said": f"{text}\n</think>\n7"}, ["--field", "said"]),
        (lambda text: chat({"content": f"<think>{text}</think>7"}), []),
        (lambda text: chat({"content": LONG, "reasoning_content": text}), ["--field", "messages"]),
        (lambda text: chat({"content": [{"type": "thinking", "thinking": text}]}), []),
        (lambda text: Trace([call(text)]).to_json(), []),
        (lambda text: {"output": f"<think>{LONG}</think>", "trace": Trace([call(text)]).to_json()}, []),
        (lambda text: {"messages": [], "steps": [[], [call(text).to_json()]]}, []),
    ],
)
def test_where_reasoning_is_found(command, row, options):
    assert command([row(LONG)], *options).exit_code == 0
    assert json.loads(written()) == row(SHORT)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"thinking": "a"}\n{"thinking": \n', [], "in.jsonl:3: this is not JSON"),
        ('{"thinking": "a", "thinking": "b"}', [], "occurs twice"),
        ("[" * 5000, [], "more than 200 deep"),
        (b'{"thinking": "a"}\n"\xe9"', [], "in.jsonl:2: this is a binary file or not UTF-8"),
        ([{"cot": LONG}], [], "the rows have `cot`"),
        ([{"thoughts": LONG}], ["--field", "thougts"], "did you mean `thoughts`"),
        ([{"cot": 5}], ["--field", "cot"], "no row of in.jsonl has text in a field `cot`"),
        ([{"thinking": LONG}], ["--out", "in.jsonl"], "is the input"),
        ([{"thinking": LONG}], ["--out", "."], "not a plain file"),
        ([{"thinking": LONG}], ["--pictures", "in.jsonl"], "cannot write"),
        ([{"thinking": LONG}], ["--depth", "-1"], "`depth` must be"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, content, options, message):
    done = command(content, *options)
    assert done.exit_code == 2
    assert message in done.stderr
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


@pytest.mark.parametrize("row", [{"thinking": LONG}, {"text": f"<think>\n{LONG} Wait, let me check. Yes.\n</think>7"}])
def test_an_earlier_output_is_known_by_its_hash_or_by_its_likeness(command, monkeypatch, tmp_path_factory, row):
    assert [command([{**row, "n": n}]).exit_code for n in (1, 2)] == [0, 0]
    monkeypatch.setenv("SEVERA_CACHE", str(tmp_path_factory.mktemp("emptied")))
    assert "is not an earlier pruning" in command([{**row, "n": 3}]).stderr
    assert command([{**row, "n": 2}, row]).exit_code == 0
    assert len(written().splitlines()) == 2


def test_swapping_the_input_and_the_output_loses_nothing(command):
    command([{"thinking": LONG}])
    with pytest.raises(severa.UsageError, match="is not an earlier pruning"):
        severa.prune_traces("out.jsonl", "in.jsonl")
    assert json.loads(Path("in.jsonl").read_text()) == {"thinking": LONG}


def test_files_that_were_joined_with_their_byte_order_marks(command):
    command(f"\ufeff{json.dumps({'thinking': LONG})}\n" * 2)
    assert written() == f"{json.dumps({'thinking': SHORT})}\n" * 2


def test_an_empty_file_passes_through(command):
    assert command("").exit_code == 0
    assert written() == ""


@pytest.mark.parametrize("row", [{"thinking": ""}, {"thinking": None}, Trace().to_json()])
def test_a_row_without_reasoning_passes_through(command, row):
    assert command([row]).exit_code == 0
    assert json.loads(written()) == row


def test_the_flags_reach_the_rules(command):
    command([{"thinking": LONG}], "-k", 0, "-m", 2, "--no-pictures")
    assert json.loads(written()) == {"thinking": LONG}
    assert not Path("out-graphs").exists()
    assert "steps    5 -> 2" in command([{"thinking": LONG}]).stdout
    assert "steps    4 -> 2" in command([{"thinking": LONG}], "--paper").stdout


@pytest.mark.parametrize("ctrl_c", [False, True])
def test_stopping_early_loses_no_row(tmp_path, ctrl_c):
    asked = []

    def model(prompt):
        asked.append(prompt)
        if len(asked) > 3:
            raise KeyboardInterrupt
        return '{"type": "review", "decision": "insert", "nodes": [1]}'

    (tmp_path / "in").write_text(f"{json.dumps({'thinking': LONG})}\n" * 3)
    done = severa.prune_traces(tmp_path / "in", tmp_path / "out", model=model, workers=1, max_calls=3 + ctrl_c)
    assert [json.loads(row)["thinking"] for row in (tmp_path / "out").read_text().splitlines()] == [SHORT, LONG, LONG]
    assert (done.unfinished, done.stopped == "interrupted") == (2, ctrl_c)


def test_a_picture_has_a_safe_name_and_holds_text_as_text(command):
    command([{"id": "../../<b>" + "x" * 300, "thinking": f"</text><script>\x00\ufffe&. {LONG}"}])
    [path] = Path("out-graphs").iterdir()
    assert path.name == f"0001-b-{'x' * 73}.svg"
    texts = texts_in(path.read_text(encoding="utf-8"))
    assert "</text><script>\ufffd\ufffd&. 3 + 4 = 7." in texts
    assert texts[texts.index("Wait, let me check. 4 + 3 = 7. Correct.") + 1] == "cut: branch and depth rule"


def test_a_large_graph_is_folded_and_an_empty_one_can_be_drawn():
    pruned = prune("".join(f"Then {n} + 1 = {n + 1}. " for n in range(10, 2010)) + "So the answer is 2010.")
    assert any(text.startswith("[2,000 nodes]") for text in texts_in(draw(pruned)))
    assert "0 nodes, 0 of them reviews. 0 cut: 0% of the text." in texts_in(draw(prune("")))
