import math
import random
from pathlib import Path

import pytest

from severa.errors import DataError, ModelError
from severa.library.retrieval import indexes
from severa.library.retrieval.corpus import Corpus, Encoders, Passage
from severa.library.retrieval.words import comparison_sides, next_hop, same_answer
from severa.models.retrievers import RETRIEVERS
from severa.store import cache_folder
from severa.tasks.corpora import read_passages
from tests.support import ROOT

CITED_QA = ROOT / "programs" / "cited_qa"
PASSAGES = read_passages(CITED_QA / "corpus.jsonl")
TWO = [Passage("a", "Ants", "They dig; they build."), Passage("b", "Bees", "They fly.")]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """An empty current folder, and none of the user's settings for retrieval."""
    for name in ("SEVERA_CORPUS", "SEVERA_EMBEDDER", "SEVERA_RERANKER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return Path()


def titles(passages):
    return [passage.title for passage in passages]


def test_bm25_and_the_average_idf_follow_their_formulas():
    rng = random.Random(0)
    for _ in range(10):
        texts = [rng.choices("abcdefg", k=rng.randint(1, 9)) for _ in range(rng.randint(1, 12))]
        index, query = indexes.Bm25Index([" ".join(text) for text in texts]), rng.choices("abcdefgh", k=3)
        size, mean = len(texts), sum(map(len, texts)) / len(texts)
        holding = {term: sum(term in text for text in texts) for term in query}
        rarity = {term: math.log(1 + (size - count + 0.5) / (count + 0.5)) for term, count in holding.items()}
        wanted = [
            sum(rarity[t] * text.count(t) / (text.count(t) + 1.2 * (0.25 + 0.75 * len(text) / mean)) for t in query)
            for text in texts
        ]
        assert index.scores(" ".join(query)) == pytest.approx(wanted, abs=1e-5)
        idf = sum(math.log(size / max(holding[term], 1)) for term in query) / 3
        assert index.average_idf(" ".join(query)) == pytest.approx(idf)


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_an_empty_query_or_corpus_finds_nothing_and_loads_no_model(retriever):
    absent = Encoders("./absent", "./absent")
    assert Corpus(TWO, absent).search(" ?", retriever, 3) == Corpus([], absent).search("ants", retriever, 3) == []
    assert Corpus(TWO, absent).average_idf("") == Corpus([], absent).average_idf("ants") == 0


def test_bm25_returns_only_passages_that_share_a_word():
    assert titles(Corpus(TWO, Encoders()).search("BEES?", "bm25", 10**30)) == ["Bees"]
    assert Corpus([Passage("a", "", "...")], Encoders()).search("bees", "bm25", 3) == []


def test_an_index_is_kept_and_a_damaged_one_is_made_again(monkeypatch):
    made, weigh = [], indexes._bm25_weights
    monkeypatch.setattr(indexes, "_bm25_weights", lambda texts: made.append(texts) or weigh(texts))
    scores = [indexes.Bm25Index(["a b", "c"]).scores("a").tolist() for _ in range(2)]
    [file] = cache_folder().glob("indexes-v1/*")
    file.write_bytes(file.read_bytes()[:200])
    assert scores == [indexes.Bm25Index(["a b", "c"]).scores("a").tolist()] * 2
    assert len(made) == 2


@pytest.mark.slow
@pytest.mark.torch
def test_the_real_encoders(monkeypatch):
    pytest.importorskip("sentence_transformers", reason="needs the `retrieval` extra")
    corpus = Corpus([*PASSAGES[:8], *TWO], Encoders())
    assert corpus.search("winged insects making honey", "bm25", 1) == []
    assert titles(corpus.search("winged insects making honey", "dense", 1)) == ["Bees"]
    assert titles(corpus.search("On which river is Varwick?", "reranked", 1)) == ["Varwick"]
    two_hops = corpus.search("What did the founder of Varmouth work as?", "decomposed", 2)
    assert titles(two_hops) == ["Varmouth", PASSAGES[1].title]
    assert titles(corpus.search("Varwick", "decomposed", 2, ["insects that dig"])) == ["Varwick", "Ants"]

    roles, embed = [], indexes._embed
    monkeypatch.setattr(indexes, "_embed", lambda *args: roles.append(args[2]) or embed(*args))
    assert len(Corpus(corpus.passages, Encoders()).search("bees", "dense", 99)) == 10
    assert roles == ["query"]
    with pytest.raises(ModelError, match="cannot be loaded"):
        Corpus(TWO, Encoders(str(CITED_QA))).search("bees", "dense", 1)


def test_questions_are_taken_apart_by_rule():
    assert comparison_sides("Are Ida Holt and the Duke of Osk alive?") == [
        "Are Ida Holt alive?",
        "Are Duke of Osk alive?",
    ]
    assert comparison_sides("Who sells salt and wool?") == []
    assert next_hop("Who taught the founder of Varn?", "The founder of Varn is Ida Holt.") == "who taught Ida Holt"


def test_answers_are_compared_as_squad_does():
    assert same_answer("The  Kest.", "kest") and same_answer("A", "a")
    assert not (same_answer("Kest river", "Kest") or same_answer("the", "a") or same_answer("?", "!"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "own.csv",
            '\ufeffInsects\r\nID;Title;Text\r\na;Ants;"They dig; they build."\r\n;;\r\nb;Bees;They fly.\r\nc;;\r\n',
        ),
        (
            "own.json",
            '[{"_id": "a", "title": "Ants", "contents": "They dig; they build."},\n'
            '{"_id": "b", "title": "Bees", "contents": "They fly. ", "url": 3}]',
        ),
    ],
)
def test_ordinary_files_read_like_clean_ones(here, name, text):
    (here / name).write_bytes(text.encode())
    assert read_passages(here / name) == TWO


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"body": "x"}', "own.jsonl:1: the corpus has no column `text`"),
        ('{"id": 1, "text": "x"}\n{"id": "1", "text": "y"}', "own.jsonl:2: this passage has the id of line 1, `1`"),
        ('{"id": 1, "text": "x"}\n{"text": "y"}', "own.jsonl:2: this passage has no id"),
        ('{"text": ["x"]}', "own.jsonl:1: `text` is not text"),
        ('{"text": "%s"}' % ("x" * 100_001), "own.jsonl:1: `text` has over 100,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_corpus_is_refused_with_its_line(here, text, message):
    (here / "own.jsonl").write_text(text)
    with pytest.raises(DataError) as caught:
        read_passages(here / "own.jsonl")
    assert message in str(caught.value)
