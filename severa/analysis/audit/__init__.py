"""`severa audit`: whether a specification is worth proving. It needs no Dafny, and reports only what is certain."""

from severa.analysis.audit.programs import quick_findings
from severa.analysis.audit.report import Audit, FileAudit, audit

__all__ = ["Audit", "FileAudit", "audit", "quick_findings"]
