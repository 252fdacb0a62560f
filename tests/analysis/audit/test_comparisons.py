"""Dates and numbers that are compared as text, and the library's dates that replace that."""

import json
import shutil
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.analysis.audit.comparisons import text_comparisons
from severa.api.audit import audit
from severa.api.replaying import replay
from severa.runtime.machine import Machine
from tests.support import program_of, severa

CASE = Path(__file__).with_name("dates_as_text.dfy")
DATES = Machine(program_of('include "contracts/dates.dfy"'))
DECLARED = """
datatype Terms = Terms(end: string)
const Today := "2025-02-25"
const Deadline := Today
const Policy := Terms("2025-12-31")
function Now(): string { Today + "T09:00:00" }
predicate Earlier(a: string, b: string) { a < b }
predicate Opens(text: string, start: string) { start <= text }
predicate OnOrBefore(start: string, end: string) { start <= end }
predicate NotAfter(x: string, y: string) { OnOrBefore(x, y) }
const Cutoffs := map["eu" := "2025-01-01"]
const Areas := map["1" := "North"]
const Holidays := ["2025-12-25"]
const Plans := map["gold" := [Terms("2025-12-31")]]
const Window := ("09:00", "open")
function Cutoff(year: int): string { if year > 0 then "2025-01-01" else "" }
function TermsFor(plan: string): Terms { Policy.(end := Same("2026-06-30")) }
function Same<T>(x: T): T { x }
function Last(dates: seq<string>): string {
  if |dates| > 1 then Last(dates[1..]) else if dates == [] then "" else dates[0]
}
"""


def findings(condition):
    program = program_of(f"{DECLARED}predicate Rule(s: string) {{ {condition} }}")
    return list(text_comparisons(program, program.routines))


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition",
    [
        *('s < "2025-02-25"', '"2025-02-25" <= s', 's <= "25/02/2025"', 's < "Feb 25, 2025"', 's < "2025-02"'),
        *('s <= "100"', '"-1.5" < s', 's <= "17:30"', 's < "$1,000.00"', '"2024-01-01" <= s <= "zzz"'),
        *("s < Today", "Deadline <= s", "s < Now()", "s <= Policy.end", "var d := Today; s < d", "Earlier(s, Today)"),
        "|s| > 10 && s[..10] < Now()[..10]",
        *('s < Cutoffs["eu"]', "s < Holidays[0]", 's < Plans["gold"][0].end', "Window.0 <= s", "s < Cutoff(2025)"),
        *("forall d | d in Holidays :: s < d", "exists d | d in Cutoffs.Values :: d <= s", "s < Last(Holidays)"),
        *("exists n | n in Areas :: n < s", 's < Cutoffs["us" := "x"]["eu"]', "s < TermsFor(s).end"),
        *('OnOrBefore("2025-01-01", s)', 'NotAfter("100", s)', "NotAfter(Cutoff(1), s)"),
    ],
)
def test_a_date_or_a_number_on_either_side_is_found(condition):
    [finding] = findings(condition)
    assert (finding.code, finding.severity) == ("text-compared", "error")
    assert "contracts/dates.dfy" in finding.help


@pytest.mark.parametrize(
    "condition",
    [
        *('"SELECT " <= s', '"#W1" <= s', "s == Today", 'Opens(s, "2025")', "|s| < 10", 'Areas["1"] <= s'),
        *("Window.1 <= s", 'Same("#") <= s', "exists k | k in Cutoffs :: k <= s"),
    ],
)
def test_a_prefix_test_is_not(condition):
    assert findings(condition) == []


@pytest.mark.slow
def test_audit_reports_it_and_synthesize_stops(tmp_path):
    shutil.copy(CASE, tmp_path / "spec.dfy")
    [found] = [d for d in audit(tmp_path / "spec.dfy").diagnostics if d.code == "text-compared"]
    assert '< "2025-02-25"' in found.span.text
    done = severa("synthesize", "spec.dfy", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1 and "contracts/dates.dfy" in done.stderr and not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("end", "status"), [("2019-01-31", 1), ("2025-02-24", 1), ("2025-02-25", 0), ("2031-01-01", 0), ("soon", 1)]
)
def test_the_rule_fires_once_it_is_written_with_the_librarys_dates(tmp_path, end, status):
    text = CASE.read_text().replace(
        '!(EndOf(h)[a.line] < "2025-02-25")', 'DateOnOrAfter(EndOf(h)[a.line], "2025-02-25")'
    )
    (spec := tmp_path / "spec.dfy").write_text(f'include "contracts/dates.dfy"\n{text}')
    log = json.loads(CASE.with_suffix(".json").read_text().replace("2019-01-31", end))
    assert replay(spec, log).exit_status == status
    if status == 0:
        assert audit(spec).exit_status == 0


@pytest.mark.slow
@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.dates(), st.dates(), st.integers(-1, 400_000))
def test_dates_compare_as_pythons_do(a, b, days):
    texts = a.isoformat(), b.isoformat()
    assert DATES.call("DayNumber", texts[0]) == a.toordinal()
    orders = [DATES.call(f"Date{name}", *texts) for name in ("Before", "OnOrBefore", "After", "OnOrAfter")]
    assert orders == [a < b, a <= b, a > b, a >= b]
    assert DATES.call("WithinDays", *texts, days) == (0 <= (b - a).days <= days)


@pytest.mark.parametrize("year", [0, 1, 1900, 2000, 2023, 2024, 9999])
def test_a_date_is_a_day_of_the_calendar(year):
    def exists(month, day):
        try:
            return bool(date(year, month, day))
        except ValueError:
            return False

    days = [(month, day) for month in range(14) for day in range(33)]
    assert [DATES.call("IsDate", f"{year:04}-{m:02}-{d:02}") for m, d in days] == [exists(m, d) for m, d in days]


@pytest.mark.parametrize(
    "text", ["", "2025-2-25", "2025/02/25", "2025-02-25 ", "2O25-02-25", "-025-02-25", "25-02-2025"]
)
def test_no_order_holds_of_text_that_is_no_date(text):
    assert not any(DATES.call(name, text, "2025-02-25") for name in ("DateOnOrBefore", "DateOnOrAfter"))


def test_the_date_of_a_timestamp():
    stamps = "2025-02-25T09:30:00Z", "2025-02-25 09:30", "2025-02-25", "2025-02-251"
    assert [DATES.call("DatePart", stamp) for stamp in stamps] == ["2025-02-25"] * 3 + ["2025-02-251"]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_planner_writes_a_proved_agent_for_a_rule_about_dates(tmp_path):
    text = CASE.read_text().replace(
        '!(EndOf(h)[a.line] < "2025-02-25")', 'WithinDays("2025-02-25", EndOf(h)[a.line], 90)'
    )
    (tmp_path / "spec.dfy").write_text(f'include "contracts/dates.dfy"\n{text[: text.index("{ a := Llm")]}')
    done = severa("synthesize", "spec.dfy", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0 and "Proved by Dafny" in done.stdout
