"""Judges many small programs in one run of the real Dafny, which is slow to start."""

import pytest

from severa.lang.parser import parse
from severa.lang.source import Source
from severa.proof.gate import admitted, read_spec
from severa.proof.prover import prove_all
from severa.proof.report import ProofOutcome
from tests.support import CONFORMANCE


@pytest.fixture(scope="session")
def spec():
    return read_spec(CONFORMANCE / "gate" / "spec.dfy")


@pytest.fixture(scope="session")
def judge():
    """Gives Dafny's complaints about each named text, which may use the prelude but must not share other names."""

    def complaints(prelude, texts):
        # Dafny proves nothing once it meets a type error, and the false lemma shows whether it got further than that.
        sources = {"prelude": prelude, **texts, "canary": "lemma Canary() ensures false {}"}
        program = admitted([d for name, text in sources.items() for d in parse(Source(name, text))])
        [(_, verdict)] = prove_all([program], refuted=lambda position: True)
        errors = [d for d in verdict.diagnostics if d.severity == "error"]
        found = {name: [d.message for d in errors if d.span.source.name == name] for name in sources}
        assert verdict.outcome is ProofOutcome.NOT_PROVED, verdict
        assert found.pop("canary") and not found.pop("prelude"), "\n".join(map(str, errors))
        return found

    return complaints
