"""Writes a spec and its Python to a folder, and audits it. A `// code` says what is expected on its line."""

import re

from severa.api.audit import audit

_MARK = re.compile(r"// ([a-z-]+(?: [a-z-]+)*)$")


def write(folder, spec, python=""):
    (folder / "shop.py").write_text(python)
    (folder / "spec.dfy").write_text(spec)
    return folder / "spec.dfy"


def audited(folder, spec, python="", **options):
    return audit(write(folder, spec, python), **options)


def expected(spec):
    marks = ((number, _MARK.search(line)) for number, line in enumerate(spec.split("\n"), 1))
    return {(number, code) for number, mark in marks if mark for code in mark[1].split()}


def errors(diagnostics):
    return {(d.span.line, d.code) for d in diagnostics if d.severity == "error"}


def only(result, code):
    [found] = [d for d in result.diagnostics if d.code == code]
    return found


def cases(path):
    """The specs of a file, by the names in the lines that part them, each with the Python that follows `--- python`."""
    parts = re.split(r"^=== (.+)\n", path.read_text(), flags=re.MULTILINE)[1:]
    return {name: text.partition("--- python\n")[::2] for name, text in zip(parts[::2], parts[1::2], strict=True)}
