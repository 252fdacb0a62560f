"""The Dafny library that severa ships."""

import pytest

from severa.lang.loader import general_files
from severa.proof.admission import is_trusted
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from tests.support import ROOT, program_of

FILES = general_files()


def including(folder):
    return program_of("".join(f'include "{name}"\n' for name in FILES if name.startswith(folder)))


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_each_file_stands_alone(name):
    assert read_program(ROOT / name).routines


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["contracts/", "fallbacks/"])
def test_the_files_can_be_included_together(folder):
    names = {name for file in FILES if file.startswith(folder) for name in read_program(ROOT / file).routines}
    assert including(folder).routines.keys() == names


@pytest.mark.slow
def test_fallbacks_add_nothing_to_the_trusted_list():
    assert not [d.name for d in including("fallbacks/").written if is_trusted(d)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("Redact", "my pin is 1234.", ["1234", "pin"]), "my  is ."),
        (("Respell", '"Billing."', ["support", "billing"]), "billing"),
        (("PositionOf", "NOT_SURE", ["yes", "not sure"]), 1),
        (("FirstNumber", "about -12.5 mg, or 3"), -12.5),
        (("DescribeReal", "-7/4"), "-1.75"),
        (("DescribeInt", -120), "-120"),
        (("Rescale", [1, 1, 2], 100), [25, 25, 50]),
        (("Rescale", [0, 0], 10), [5, 5]),
        (("Rebalance", [9, 9, 9], [0, 0, 4], [5, 9, 9], 12), [5, 3, 4]),
        (("Precedes", "ab", "abc"), True),
    ],
)
def test_what_the_contracts_leave_unsaid(call, expected):
    assert Machine(including("fallbacks/")).call(*call) == expected
