"""`severa report`: one HTML page that needs no other file, no network and no script.

In reading order:

- `writing`: `write_report`, which fills the Jinja `templates/`.
- `sources`: finds what a folder or a file holds, and has one of these make its part of the page:
  `bundles` (with its search, and its `fit`), `trainings`, `evaluations` (and replays; both list `runs`) or `graphs`.
- `guarantee`: what is, or is not, proved of that part's program.
- `blocks`: what parts are made of, with `charts` and `formatting`.

Records are read as plain JSON, which may be damaged, or come from another version. A missing key raises, and costs
only its own section: see `ReportPart.section`.
"""

from severa.report.page.writing import write_report

__all__ = ["write_report"]
