import math

import pytest

from severa.library.retrieval.words import average_idf
from severa.models.routing import chooser
from severa.models.routing.chooser import PerplexityScorer, model_effort, retriever_tier


def test_the_worked_example():
    idf = average_idf(1000, [10, 100, 500])
    assert (idf, retriever_tier(idf, (2, 3, 4))) == (pytest.approx(2.533634, abs=1e-6), 2)
    perplexity = chooser.perplexity([1, 2, 3])
    assert (perplexity, model_effort(perplexity, (5, 15))) == (pytest.approx(7.389056, abs=1e-6), 1)


def test_an_empty_context_takes_the_highest_effort():
    assert model_effort(chooser.perplexity([]), (5, 15)) == 2
    assert chooser.perplexity([1e6]) == math.inf


@pytest.mark.slow
@pytest.mark.torch
def test_the_perplexity_is_that_of_the_context_alone(tiny):
    import torch
    import transformers

    model, tokenizer = (
        kind.from_pretrained(tiny) for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    tokens = torch.tensor([tokenizer("why\nbecause").input_ids])
    loss = model(tokens, labels=tokens.masked_fill(torch.arange(11) < 4, -100)).loss.item()
    scorer = PerplexityScorer(f"hf:{tiny}", 7)
    assert math.log(scorer.perplexity("why", "because of this")) == pytest.approx(loss, rel=0.02)
    assert scorer.perplexity("why", " ") == math.inf
