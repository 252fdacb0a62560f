from pathlib import Path

import pytest

from severa.errors import UsageError
from severa.models.routing.files import ThresholdSettings, read_router, router_text

ONE = 'models = ["openai:a"]\n'


def test_the_kept_router_of_format_1_opens_and_is_written_back(router):
    file = read_router("router:router.toml")
    assert file.labels == ("python:readers:cheap", "router:inner.toml")
    assert file.settings.thresholds == ThresholdSettings(
        idf=(2.0, 3.0, 4.0), perplexity=(0.0,), scorer="hf:distilbert/distilgpt2", scored_tokens=48
    )
    assert [one.path.name for one in file.tree()] == ["router.toml", "inner.toml"]
    assert read_router(router(router_text(file.settings))).settings == file.settings


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(router):
    Path("saved.toml").write_bytes('\ufeffModels = "openai:a"\r\n\r\nRetrievers = ["BM25", "Dense"]\r\n'.encode())
    clean = read_router(router(ONE + 'retrievers = ["bm25", "dense"]'))
    assert read_router("router:saved.toml").settings == clean.settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "own.toml: `models` must list 1 to 8 models"),
        ("models = [", "own.toml is not valid TOML"),
        (ONE + "format = 2", "own.toml:2: this severa reads routers of format 1, not 2"),
        ("\nmodel = 'openai:a'", "own.toml:2: there is no setting `model`\n  help: did you mean `models`"),
        ("models = ['gpt-5']", "own.toml:1: `models` must be written as `openai:...`"),
        ("models = ['']", "own.toml:1: `models` must be written as"),
        ("models = [3]", "own.toml:1: `models` must be a list of texts"),
        ("models = ['openai:http://host/v1']", "own.toml:1: `models` must not hold a key or a URL"),
        (ONE + "retrievers = ['dens']", "own.toml:2: `retrievers` names 'dens', which is no retriever"),
        (ONE + "retrievers = []", "own.toml:2: `retrievers` must be one or more"),
        (ONE + "idf = [1]", "own.toml:2: there is no setting `idf`\n  help: `idf` belongs under `[thresholds]`"),
        (ONE + "[thresholds]\nidf = [3, 2]", "own.toml:3: `idf` must be in ascending order"),
        (ONE + "[thresholds]\nidf = [nan]", "own.toml:3: `thresholds.idf` must be a list of numbers"),
        (ONE + "[thresholds]\nidf = [3]", "own.toml:3: `thresholds.idf` must be a shorter list than `retrievers`"),
        (ONE + "[thresholds]\nperplexity = [9]", "own.toml:3: `perplexity` needs a model to measure it"),
        (ONE + "[tuned]\nmodel = 'hf:a'\nadapter = 'lost'", "own.toml:4: there is no adapter_config.json in"),
        ("\nmodels = ['router:own.toml']", "own.toml:2: these routers form a cycle: own.toml -> own.toml"),
        ("models = ['router:lost.toml']", "lost.toml"),
    ],
)
def test_an_error_is_given_with_its_line(router, text, message):
    with pytest.raises(UsageError) as caught:
        read_router(router(text))
    assert message in str(caught.value)


def test_a_longer_cycle_and_deep_nesting_are_refused(router):
    router("models = ['router:a.toml']", "b.toml")
    with pytest.raises(UsageError, match=r"cycle: a\.toml -> b\.toml -> a\.toml"):
        read_router(router("models = ['openai:a', 'router:./b.toml']", "a.toml"))
    router("models = ['router:router.toml']", "b.toml")
    with pytest.raises(UsageError, match="nested 3 deep"):
        read_router("router:a.toml")
