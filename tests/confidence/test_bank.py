"""The experience bank, Recall and Reflect."""

import multiprocessing
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from severa.confidence.bank import Bank
from severa.confidence.embedding import hashed_grams
from severa.confidence.estimator import ConfidenceReflector, assess, confidence_of, recall
from severa.confidence.records import AnswerCase, BankRecord
from severa.errors import DataError, UsageError
from severa.models.callables import CallableChat
from tests.confidence import quiz


def record(task, correct, stated=0.5, site="Ask"):
    return BankRecord(AnswerCase(site, task, stated=stated), correct)


def saying(reply, prompts=None):
    return ConfidenceReflector(CallableChat(lambda prompt: (prompts is None or prompts.append(prompt), reply)[1]))


@pytest.fixture
def empty(tmp_path):
    return Bank(tmp_path / "empty.db")


def test_the_worked_example(empty):
    pairs = [(0.9, True), (0.8, False), (0.9, False), (0.6, True)]
    empty.add(record(f"task {at}", correct, stated) for at, (stated, correct) in enumerate(pairs))
    found = assess(AnswerCase("Ask", "a task", stated=0.9), empty, saying('{"pattern": "None.", "confidence": 60}'))
    assert (found.recall, confidence_of(found)) == pytest.approx((0.407076, 0.503538), abs=1e-6)


def test_with_no_neighbour_of_a_similar_confidence_recall_is_their_hit_rate():
    assert recall(0.9, [(0.3, True), (0.2, True), (0.2, False), (0.1, True)]) == 0.75


def test_an_empty_bank_gives_the_stated_confidence_and_asks_nothing(empty):
    found = assess(AnswerCase("Ask", "a task", stated=0.8), empty, saying("", prompts := []))
    assert (confidence_of(found), found.neighbours, prompts) == (0.8, 0, [])


@pytest.mark.parametrize("count", [1, 80])
@pytest.mark.parametrize("correct", [True, False])
def test_a_bank_with_one_outcome_gives_that_and_searches_by_the_task(empty, count, correct):
    empty.add([record("the capital of Peru", correct), *(record(q, correct) for q in quiz.questions(count - 1))])
    assert assess(AnswerCase("Ask", "anything"), empty).recall == correct
    assert empty.nearest(AnswerCase("Ask", "Peru's capital"))[0].case.task == "the capital of Peru"


@pytest.mark.parametrize("count", [20, 100])
@pytest.mark.parametrize("task", ["", " \n", "\ud800\0", "x" * 50_000], ids=["empty", "blank", "broken", "long"])
def test_an_empty_or_odd_query_has_a_confidence_and_can_be_banked(empty, count, task):
    empty.add([record(task, True), *(record(q, at % 2 == 0) for at, q in enumerate(quiz.questions(count)))])
    assert 0 < assess(AnswerCase("Ask", task), empty).recall < 1


def test_reflect_sees_eight_cards_and_a_reply_without_a_number_leaves_recall(empty):
    empty.add(
        BankRecord(AnswerCase("Ask", f"task {at}", "SECRET", "doubt"), at < 6, f"lesson {at}") for at in range(12)
    )
    found = assess(AnswerCase("Ask", "task 3", "mine"), empty, saying("I am quite sure.", prompts := []))
    assert (found.reflect, confidence_of(found)) == (None, 0.5)
    assert prompts[0].count("Outcome:") == 8 and "lesson 3" in prompts[0] and "Answer: mine" in prompts[0]
    assert "SECRET" not in prompts[0]


def test_the_space_weighs_what_foretells_success_above_what_fills_the_text(empty):
    rng, topics = random.Random(0), ["rivers of northern Europe", "baroque opera composers", "prime factorisation"]
    cases = [AnswerCase("Ask", f"{rng.choice(topics)} {at}", reflection=rng.choice(["ok", "hm"])) for at in range(240)]
    empty.add(BankRecord(case, case.reflection == "ok") for case in cases)
    assert [assess(AnswerCase("Ask", topics[0], reflection=said), empty).recall for said in ("ok", "hm")] == [1, 0]


def test_the_built_in_embedding_is_the_same_alone_and_in_a_batch():
    texts = ["Wer schrieb Faust?", "", "wer SCHRIEB den Faust", "谁写了浮士德", "a\nb", "7"]
    together = hashed_grams(texts)
    assert np.allclose(together, [hashed_grams([text])[0] for text in texts], atol=1e-6)
    assert np.linalg.norm(together, axis=1) == pytest.approx([1, 0, 1, 1, 1, 1])
    assert together[0] @ together[2] > 0.5 > abs(together[0] @ together[3])


def test_sites_are_apart_and_a_second_grade_replaces_the_first(empty):
    empty.add([record("one", True), record("one", False, site="Other")])
    empty.add([record("one", False)])
    assert {site: (tally.records, tally.correct) for site, tally in empty.tallies().items()} == {
        "Ask": (1, 0),
        "Other": (1, 0),
    }
    assert [found.correct for found in empty.nearest(AnswerCase("Ask", "one"))] == [False]


def write_and_find(path, writer):
    bank = Bank(path)
    for at in range(12):
        bank.add([new := record(f"writer {writer} task {at}", at % 3 == 0)])
        assert new.case in [found.case for found in bank.nearest(new.case)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_processes_make_and_fill_one_bank_at_once(tmp_path):
    path = tmp_path / "shared.db"
    processes = [multiprocessing.get_context("fork").Process(target=write_and_find, args=(path, n)) for n in range(3)]
    for process in processes:
        process.start()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(write_and_find, [path] * 3, range(3, 6)))
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert len(Bank(path)) == len({*Bank(path).nearest(AnswerCase("Ask", "task"), 100)}) == 72


@pytest.mark.slow
def test_a_query_reads_a_small_part_of_100_000_records_and_finds_those_added_since(empty, monkeypatch):
    empty.add(record(f"{'sum' if at % 4 else 'root'} {at}", at % 4 > 0) for at in range(100_000))
    rows, steps, connect = [], [], sqlite3.connect

    def counting(*args, **options):
        database = connect(*args, **options)
        database.row_factory = lambda cursor, row: (rows.append(1), row)[1]
        database.set_progress_handler(lambda: steps.append(1), 1)  # a scan inside SQLite takes several for each row
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", counting)
        assert assess(AnswerCase("Ask", "root 123457"), Bank(empty.path)).recall == 0
    assert 50 < len(rows) < 4_200 and len(steps) < 50_000
    Bank(empty.path).add([new := record("a kind of task that was never seen", False, 0.9)])
    assert (len(empty), empty.nearest(new.case)[0].case) == (100_001, new.case)


def test_a_reader_follows_the_refits_of_another_writer(empty):
    asked, reader = quiz.questions(150), Bank(empty.path)
    for start in range(0, 150, 30):
        empty.add(record(question, "plus" in question) for question in asked[start : start + 30])
        assert reader.nearest(AnswerCase("Ask", quiz.HARD)) == Bank(empty.path).nearest(AnswerCase("Ask", quiz.HARD))
    assert assess(AnswerCase("Ask", quiz.HARD), reader).recall < 0.1


def test_a_bank_of_format_1_opens_and_its_vectors_are_still_the_built_in_ones(tmp_path):
    bank = Bank(shutil.copy(Path(__file__).with_name("format_1.db"), tmp_path))
    assert (bank.embedder, len(bank)) == ("built-in", 4)
    for task in ("the capital of Peru", "12 times 345", "a rhyme for orange", "who wrote Faust"):
        assert bank.nearest(AnswerCase("Ask", task))[0].case.task == task


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "from a later severa"),
        ("PRAGMA application_id = 7", "not an experience bank"),
        ("DROP TABLE places", "cannot be used"),
        ("UPDATE spaces SET arrays = x'504b0304'", "damaged"),
        ("UPDATE places SET key = x'00'", "damaged"),
    ],
)
def test_a_later_foreign_or_damaged_file_is_refused(bank, statement, message):
    with closing(sqlite3.connect(bank, isolation_level=None)) as database:
        database.execute(statement)
    with pytest.raises(DataError, match=message):
        Bank(bank).nearest(AnswerCase("Ask", "a task"))


def test_a_file_of_another_kind_is_left_as_it_is(tmp_path):
    (tmp_path / "rows.csv").write_text(text := "question,answer\n" * 20)
    with pytest.raises(DataError, match="not an experience bank"):
        Bank(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == text


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bank_keeps_its_embedder(bank, tmp_path):
    with pytest.raises(UsageError, match="was made with the embedder `built-in`"):
        Bank(bank, "hf:sentence-transformers/all-MiniLM-L6-v2")
    with pytest.raises(UsageError, match="there is no embedder"):
        Bank(tmp_path / "new.db", "glove")
    assert not (tmp_path / "new.db").exists()
