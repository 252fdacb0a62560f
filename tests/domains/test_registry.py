"""Domains are found through one table, and their Dafny through the library's include names."""

import re

import pytest

import severa
from severa.domains import DOMAINS
from severa.lang.loader import general_files, library_files
from severa.tasks.domains import Domain, load_entry_point
from severa.tasks.environments.registry import environment_inputs, open_environment
from tests.support import ROOT, shipped_bundle

NEW_DOMAIN = """
from severa.tasks.environments.interface import Task, ToolReply


class Kiosk:
    def __init__(self, variant="day", data=None):
        self.name = f"kiosk:{variant}"

    def tasks(self, split):
        return [Task(f"{split}-{number}") for number in range(3)]

    def start(self, task):
        return Visit(iter(["Hello."]))


class Visit:
    def __init__(self, lines):
        self.lines = lines

    def call(self, call):
        return ToolReply("closed", error=True)

    def customer(self):
        return self

    def reply(self, said):
        return next(self.lines, None)

    def score(self, said):
        return float(len(said) == 1)


def data_files(variant, data):
    return [data / f"{variant}.json"]
"""


@pytest.fixture
def kiosk_module(tmp_path, monkeypatch):
    (tmp_path / "kiosk_domain.py").write_text(NEW_DOMAIN)
    monkeypatch.syspath_prepend(tmp_path)


def test_one_module_and_one_line_add_a_domain(kiosk_module, tmp_path, monkeypatch):
    with pytest.raises(severa.UsageError, match="there is no environment `kiosk`"):
        open_environment("kiosk", tmp_path)

    monkeypatch.setitem(DOMAINS, "kiosk", Domain("kiosk_domain:Kiosk"))

    bundle = shipped_bundle("desk", tmp_path / "desk")
    models = {"Llm": lambda *args: {"kind": "Say", "text": "Good day."}}
    done = severa.evaluate_agent(bundle, models=models, environment="kiosk:night").to_json()
    assert (done["environment"], done["episodes"], done["score"], done["violations"]) == ("kiosk:night", 3, 1.0, 0)
    with pytest.raises(severa.UsageError, match="did you mean `kiosk`"):
        open_environment("kiosc", tmp_path)
    with pytest.raises(severa.UsageError, match="reads no data"):
        open_environment("kiosk", tmp_path, data=tmp_path)


def test_a_domain_can_list_its_variants_and_its_data_files(kiosk_module, tmp_path, monkeypatch):
    domain = Domain("kiosk_domain:Kiosk", variants=("day", "night"), data_files="kiosk_domain:data_files")
    monkeypatch.setitem(DOMAINS, "kiosk", domain)
    assert open_environment("kiosk:night", tmp_path, data=tmp_path).name == "kiosk:night"
    assert environment_inputs("kiosk:night", tmp_path) == [tmp_path / "night.json"]
    with pytest.raises(severa.UsageError, match="did you mean `kiosk:day`"):
        open_environment("kiosk:dya", tmp_path)


@pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)
def test_every_entry_point_exists(domain):
    download = domain.download and domain.download.entry_point
    for entry_point in filter(None, [domain.environment, domain.data_files, download, *domain.commands]):
        assert callable(load_entry_point(entry_point))


def test_a_domains_dafny_is_in_the_library_but_not_among_its_general_files():
    own = set((ROOT / "severa" / "domains").rglob("*.dfy"))
    names = {name for name, path in library_files().items() if path in own}
    assert len(names) == len(own) and {"contracts/tau2_retail_rules.dfy", "fallbacks/shop.dfy"} <= names
    assert names.isdisjoint(general_files())


def test_the_general_library_includes_no_domains_file():
    for folder in ("contracts", "fallbacks"):
        for path in (ROOT / folder).glob("*.dfy"):
            for name in re.findall(r'^include "(.*)"', path.read_text(), re.MULTILINE):
                assert (path.parent / name).is_file()
