"""The audit: whether a specification is worth proving. It needs no Dafny, and reports as errors only what is certain.

files         audits files, folders and bundles; `severa.audit` is wired to it
programs      audits one program, and has the quick audit that comes before a search
findings      what an audit says
prober        asks questions of a program, by running its clauses and by Z3, within a budget
sampling      the order in which test values are tried
cores         unsatisfiable cores, and lemmas that help Z3 to find them
claims        what is trusted, as single claims, and whether those contradict each other
trusted       property tests of externs and axioms
sandbox       runs externs in another process (`worker`)
contracts     whether a contract can be called and met, and rules something out
guards        guards that no sample can pass
comparisons   `<` on text that holds a date or a number
"""

from severa.analysis.audit.files import audit_files
from severa.analysis.audit.findings import Audit, FileAudit
from severa.analysis.audit.programs import quick_findings

__all__ = ["Audit", "FileAudit", "audit_files", "quick_findings"]
