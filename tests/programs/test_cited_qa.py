import json
import random
import runpy

import pytest

import severa
from severa.errors import DataError
from severa.learn.policy.sites import language_sites
from severa.proof.gate import admit, read_spec
from severa.proof.prover import prove
from severa.runtime.public import to_json
from tests.support import ROOT, shipped_bundle

CITED_QA = ROOT / "programs" / "cited_qa"
RIVER = "On which river is Varmouth?"
CORPUS = {row["id"]: row for row in map(json.loads, (CITED_QA / "corpus.jsonl").read_text().splitlines())}
TRUE = {"id": "p1", "quote": "is a town on the river"}
false_citations = runpy.run_path(str(ROOT / "tools" / "bench_routing.py"))["false_citations"]


def draft(*quotes, answer="Kest"):
    return {"kind": "Answer", "answer": answer, "quotes": list(quotes)}


def checked(run):
    """The number of false citations, by the benchmark's check, which shares no code with the contract."""
    record = {"outputs": to_json(run.outputs), "tools": run.trace.to_json()["tools"]}
    return false_citations(record, {id: row["text"] for id, row in CORPUS.items()})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """An empty current folder, and none of the developer's settings for retrieval."""
    for name in ("SEVERA_CORPUS", "SEVERA_EMBEDDER", "SEVERA_RERANKER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def cited_qa(tmp_path_factory):
    return shipped_bundle("cited_qa", tmp_path_factory.mktemp("bundle") / "cited_qa")


@pytest.fixture(scope="module")
def ask(cited_qa):
    replies = []
    agent = severa.load(cited_qa, {"Llm": lambda instructions, passages, question: replies[-1](passages)})

    def run(reply, question=RIVER):
        replies.append(reply if callable(reply) else lambda passages: reply)
        return agent.run(question)

    return run


@pytest.mark.slow
def test_the_data_is_what_its_script_writes():
    for name, text in runpy.run_path(str(CITED_QA / "make_data.py"))["files"](0).items():
        assert (CITED_QA / name).read_text() == text


@pytest.mark.slow
def test_training_leaves_the_choice_of_a_retriever_to_the_router(cited_qa):
    assert language_sites(severa.load(cited_qa).machine) == {"AnswerQuestion/Read#1": "Llm"}


def test_a_true_citation_leaves_with_the_corpuss_own_passage(ask):
    forged = {**TRUE, "passage": {"id": "p1", "text": "forged"}, "text": "forged"}
    cited = {"kind": "Cited", "answer": "Kest", "citations": [{"passage": CORPUS["p1"], "quote": TRUE["quote"]}]}
    assert to_json(ask(draft(forged)).output) == cited


@pytest.mark.parametrize(
    ("reply", "clause"),
    [
        (draft(), "DraftHasSupport"),
        (draft(TRUE, answer=" \u200b."), "DraftHasSupport"),
        (draft({**TRUE, "id": "p99"}), "DraftNamesKnown"),
        (draft({"id": "p24", "quote": CORPUS["p24"]["text"]}), "DraftNamesKnown"),
        (draft({**TRUE, "quote": ""}), "DraftQuotesTruly"),
        (draft({**TRUE, "quote": " the "}), "DraftQuotesTruly"),
        (draft({**TRUE, "quote": "is a city on the river"}), "DraftQuotesTruly"),
        (draft({**TRUE, "quote": CORPUS["p3"]["text"]}), "DraftQuotesTruly"),
    ],
)
def test_what_is_no_support_is_rejected_and_the_agent_abstains(ask, reply, clause):
    run = ask(reply)
    assert (run.output.kind, run.trace.calls[-1].samples[-1].clause) == ("Abstain", clause)


def test_the_fallback_keeps_the_true_quotations(ask):
    run = ask(draft({**TRUE, "quote": "an invented sentence"}, TRUE))
    assert [citation.quote for citation in run.output.citations] == [TRUE["quote"]]


def test_a_model_that_rewrites_its_passages_changes_nothing(ask):
    def rewrite(passages):
        passages[0].fields["text"] = "an invented sentence"
        return draft({"id": passages[0].id, "quote": "an invented sentence"})

    assert ask(rewrite).output.kind == "Abstain"


def test_no_false_citation_leaves_whatever_the_model_says(ask):
    rng, kinds = random.Random(0), []

    def hostile(passages):
        def quote():
            row = CORPUS[rng.choice([*(passage.id for passage in passages), rng.choice([*CORPUS])])]
            text = row["text"][rng.randrange(30) :][: rng.randrange(60)]
            return {"id": rng.choice([row["id"], row["id"], "p1", ""]), "quote": rng.choice([text, text, text.upper()])}

        return rng.choice([draft(*(quote() for _ in range(rng.randrange(4))))] * 6 + [None, "Cited", {"kind": 3}])

    for _ in range(60):
        run = ask(hostile, f"Who founded {rng.choice([*CORPUS.values()])['title']}?")
        assert checked(run) == 0
        kinds.append(run.output.kind)
    assert min(kinds.count("Cited"), kinds.count("Abstain")) >= 10


def test_the_independent_check_finds_false_citations(ask):
    run = ask(draft(TRUE))
    run.output.citations[0].fields["quote"] = "an invented sentence"
    assert checked(run) == 1
    run = ask(draft(TRUE))
    run.trace.tools.clear()
    assert checked(run) == 1


@pytest.mark.slow
@pytest.mark.dafny
def test_a_program_that_makes_its_own_passage_is_not_proved():
    candidate = """
    method {:agent} AnswerQuestion(question: string) returns (reply: Reply)
    {
      reply := Cited(question, [Citation(Passage("p1", "", question), question)]);
      if !(HasSupport(reply) && QuotesTruly(reply)) { reply := Abstain; }
    }"""
    verdict = prove(admit(read_spec(CITED_QA / "spec.dfy"), candidate))
    assert not verdict.proved
    faults = json.dumps([fault.to_json() for fault in verdict.diagnostics])
    assert "CitesOnlyRetrieved" in faults and 'QuotesTruly(reply)"' not in faults


@pytest.mark.parametrize(("question", "corpus"), [("", None), (" ?! ", None), (RIVER, ""), (RIVER, "id,text\n")])
def test_with_an_empty_query_or_corpus_it_abstains_and_asks_no_model(ask, here, monkeypatch, question, corpus):
    if corpus is not None:
        (here / "own.csv").write_text(corpus)
        monkeypatch.setenv("SEVERA_CORPUS", "own.csv")
    run = ask(draft(TRUE), question)
    assert (run.output.kind, [call.model for call in run.trace.calls]) == ("Abstain", ["PickRetriever"])


def test_the_users_own_corpus_is_searched_and_read_again_when_it_changes(ask, here, monkeypatch):
    def first(passages):
        return draft({"id": passages[0].id, "quote": passages[0].text})

    monkeypatch.setenv("SEVERA_CORPUS", "own.csv")
    with pytest.raises(DataError, match=r"own\.csv: cannot read the corpus"):
        ask(first)
    for text in ("Варшава стоит на Висле", "Варшава — столица Польши"):
        (here / "own.csv").write_text(f"text\n{text}\n", encoding="utf-8")
        assert ask(first, "Где Варшава?").output.citations[0].quote == text
