"""The formats for CI, read back by parsers that are not ours."""

import json
import re
from urllib.parse import unquote

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from sarif_pydantic import Sarif

from tests.support import severa

AWKWARD = "a \"b\" 'c' <d> & 100%0A,é\n::error::x.dfy"
WORDS = r"say \"no\" & <stop> 50%25\n::warning::{0} [link](x) \U{1}"
FILES = {
    AWKWARD: f'method {{:agent}} A(x: int) returns (r: int)\n  ensures {{:error "{WORDS}"}} r > x\n{{ r := x; }}',
    "good.dfy": 'function {:extern "m", "f"} Believed(): int\nmethod {:agent} A() returns (r: int) { r := 1; }',
    "only.dfy": "method {:agent} A() returns (r: int)",
    "torn.dfy": "\n\nmethod (",
}


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("cache")
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")

    def run(format, path="."):
        return severa(
            "verify", path, "--format", format, cwd=folder, env={"SEVERA_CACHE": str(cache), "GITHUB_WORKSPACE": ""}
        )

    return run


def commands(text):
    """Each workflow command's level, properties and message, unescaped as GitHub's runner does."""
    found = [re.fullmatch(r"::(\w+) (.*?)::(.*)", line) for line in text.splitlines()]
    return [
        (m[1], {k: unquote(v) for k, v in (p.split("=", 1) for p in m[2].split(","))}, unquote(m[3])) for m in found
    ]


@pytest.mark.slow
@pytest.mark.dafny
def test_github(printed):
    done = printed("github")
    found = commands(done.stdout)
    errors = {(where["file"], where["line"]) for level, where, _ in found if level == "error"}
    assert {(AWKWARD, "2"), ("torn.dfy", "3")} <= errors and {file for file, _ in errors} == {AWKWARD, "torn.dfy"}
    assert any("<stop> 50%25" in message for _, _, message in found)
    [notice] = [message for _, where, message in found if where["file"] == "good.dfy"]
    assert re.fullmatch(r"proved \(Dafny [\d.]+\); trusted: Believed", notice)
    assert not [line for line in done.stderr.splitlines() if line.lstrip().startswith("::")]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "status"), [("only.dfy", 1), ("absent\n::notice::.dfy", 2)])
def test_a_red_check_on_github_always_says_why(printed, path, status):
    done = printed("github", path)
    assert (done.returncode, commands(done.stdout)[0][0]) == (status, "error")


@pytest.mark.slow
@pytest.mark.dafny
def test_sarif(printed):
    text = printed("sarif").stdout
    [run] = Sarif.model_validate_json(text).runs
    places = [result.locations[0].physical_location for result in run.results]
    assert {(AWKWARD, 2), ("torn.dfy", 3)} <= {(unquote(p.artifact_location.uri), p.region.start_line) for p in places}
    assert {result.rule_id for result in run.results} == {rule.id for rule in run.tool.driver.rules}
    assert any("::warning::{{0}} [link] (x)" in result.message.text for result in run.results)
    artifacts = {a["location"]["uri"]: a["properties"] for a in json.loads(text)["runs"][0]["artifacts"]}
    assert [item["name"] for item in artifacts["good.dfy"]["trusted"]] == ["Believed"] and artifacts["good.dfy"][
        "dafny"
    ]


@pytest.mark.slow
@pytest.mark.dafny
def test_junit(printed):
    [suite] = JUnitXml.fromstring(printed("junit").stdout.encode())
    outcomes = {case.name: [type(result) for result in case.result] for case in suite}
    assert outcomes == {AWKWARD: [Failure], "good.dfy": [], "only.dfy": [Skipped], "torn.dfy": [Error]}
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    cases = {case.name: case for case in suite}
    assert "trusted: Believed" in cases["good.dfy"].system_out
    assert "& <stop> 50%25" in cases[AWKWARD].result[0].text
