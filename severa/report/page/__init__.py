"""`severa report`: one HTML page that needs no other file, no network and no script.

`sources` finds what is on disk, a module for each job turns that into `blocks`, and `writing` fills the templates.
"""

from severa.report.page.writing import Report, write_report

__all__ = ["Report", "write_report"]
