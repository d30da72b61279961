"""`mmapmatrix profile`: print a matrix's profile, as text, JSON or HTML."""

import argparse

import mmapmatrix as mm
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import show, show_json
from mmapmatrix._inspect.profile.layout import profile_text
from mmapmatrix._inspect.profile.measure import profile_of
from mmapmatrix._inspect.profile.page import profile_page
from mmapmatrix._inspect.profile.report import layout_of, records_of
from mmapmatrix._matrix.opening import view_of


def add_flags(flags: Flags) -> None:
    flags.add_data()
    forms = flags.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="Print every column and finding as JSON.")
    forms.add_argument("--html", action="store_true", help="Print a web page, to save with > profile.html.")
    flags.add_options("progress")


def run(given: argparse.Namespace) -> None:
    matrix = mm.open(given.sources, key=given.key)
    profile = profile_of(view_of(matrix), given.progress)
    if given.json:
        findings = [{"kind": each.kind, "column": each.column, "message": each.message} for each in profile.findings]
        show_json(
            {"shape": matrix.shape, "dtype": str(matrix.dtype), "findings": findings, "columns": records_of(profile)}
        )
        return
    source = given.sources if len(given.sources) > 1 else given.sources[0]
    key = "" if given.key is None else f", key={given.key!r}"
    opening = ("The advice is Python, after ", f"import mmapmatrix as mm; m = mm.open({source!r}{key})")
    last = opening if profile.findings else ()
    if given.html:  # the page is ASCII, which every encoding of the output keeps
        show(profile_page(layout_of(profile), last).encode("ascii", "xmlcharrefreplace").decode())
    else:
        show(profile_text(layout_of(profile), last))
