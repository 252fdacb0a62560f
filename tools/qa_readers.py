"""Three readers of rising effort for programs/cited_qa, each cheap enough for a CPU. tools/bench_routing.py uses them.

Each quotes the sentence in which it finds its answer. The first two can only point at a span. The third writes its
answer, so it can also say yes or no; it then quotes the sentence that is most like the question.
"""

import math
import re
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSeq2SeqLM, AutoTokenizer

from severa.library.retrieval.words import terms
from severa.precision import fastest_type

EXTRACTIVE = "distilbert/distilbert-base-cased-distilled-squad"
GENERATIVE = "google/flan-t5-base"
MOST_TOKENS = 384
ANSWER_TOKENS = 12
SENTENCE_BREAK = re.compile(r"(?<=[a-z0-9)\"]{2}[.!?])\s+(?=[A-Z\"])")


class Sentence(NamedTuple):
    place: int
    """Among the sentences of all the passages."""
    passage: Any
    text: str


def low(instructions, passages, question):
    """DistilBERT, on the two sentences that are most like the question."""
    return _extracted(question, _sentences(passages, question)[:2])


def medium(instructions, passages, question):
    """DistilBERT, on six."""
    return _extracted(question, _sentences(passages, question)[:6])


def high(instructions, passages, question):
    """Flan-T5-base, on the same six."""
    model, tokenizer = _load(AutoModelForSeq2SeqLM, GENERATIVE)
    sentences = _sentences(passages, question)[:6]
    context = tokenizer(_joined(sentences), add_special_tokens=False, verbose=False).input_ids[:MOST_TOKENS]
    tokens = torch.tensor([context + tokenizer(f"\nAnswer this question: {question}").input_ids])
    with torch.inference_mode():
        written = model.generate(tokens, max_new_tokens=ANSWER_TOKENS, do_sample=False)
    return _draft(tokenizer.decode(written[0], skip_special_tokens=True).strip(), sentences)


def _extracted(question, sentences):
    """Extractive question answering: the span of the context with the highest sum of start and end logits."""
    model, tokenizer = _load(AutoModelForQuestionAnswering, EXTRACTIVE)
    text = _joined(sentences)
    given = tokenizer(question, text, truncation=True, max_length=MOST_TOKENS, return_offsets_mapping=True)
    with torch.inference_mode():
        output = model(torch.tensor([given.input_ids]))
    # A span lies in the context, does not end before it starts, and is short.
    outside = torch.tensor([0.0 if part == 1 else -math.inf for part in given.sequence_ids()])
    spans = (output.start_logits[0].float() + outside)[:, None] + (output.end_logits[0].float() + outside)[None]
    allowed = torch.ones_like(spans).triu().tril(ANSWER_TOKENS).bool()
    start, end = divmod(int(spans.masked_fill(~allowed, -math.inf).argmax()), len(spans))
    return _draft(text[given.offset_mapping[start][0] : given.offset_mapping[end][1]], sentences)


def _sentences(passages, question):
    """The passages' sentences, the most like the question first. A word that few of them have counts more (IDF)."""
    sentences = []
    for passage in passages:
        for text in SENTENCE_BREAK.split(passage.text):
            sentences.append(Sentence(len(sentences), passage, text))
    asked = set(terms(question))
    shared = [set(terms(f"{sentence.passage.title} {sentence.text}")) & asked for sentence in sentences]
    counts = Counter(word for words in shared for word in words)
    likeness = [math.fsum(math.log(1 + len(sentences) / counts[word]) for word in words) for words in shared]
    return sorted(sentences, key=lambda sentence: -likeness[sentence.place])


def _joined(sentences):
    return " ".join(sentence.text for sentence in sorted(sentences, key=lambda sentence: sentence.place))


def _draft(answer, sentences):
    quoted = next((sentence for sentence in sentences if answer.lower() in sentence.text.lower()), sentences[0])
    return {"kind": "Answer", "answer": answer, "quotes": [{"id": quoted.passage.id, "quote": quoted.text}]}


@cache
def _load(kind, name):
    model = kind.from_pretrained(name, dtype=fastest_type(torch.device("cpu"))).eval()
    return model, AutoTokenizer.from_pretrained(name)
