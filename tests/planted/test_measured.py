"""From what an H100 measured to the causes. on_a_card.py wrote the report of the planted slowdowns."""

from kernelwatch.analysis.compare.verdict import judge, read_report
from kernelwatch.project.settings import Settings
from planted.on_a_card import is_named
from planted.slowdowns import HERE, SLOWDOWNS


def test_every_cause_names_the_launch_and_the_mechanism():
    rows = judge([read_report(HERE / "h100_report.json")], Settings()).rows
    named = {row.case.case for row in rows if is_named(row.as_json())}
    assert named == {f"plant={name}" for name in SLOWDOWNS if name != "cuda_kernel"}


def test_another_assembler_is_named_wherever_it_changed_the_code_though_no_time_moved():
    """The report is of the check in docs/guides/upgrades.md, narrowed to four cases of norm-rope."""
    report = read_report(HERE / "h100_assemblers.json")
    rows = judge([report], Settings()).rows
    assert [row.kind for row in rows] == ["unchanged"] * 4
    assert all(row.cause.startswith("ptxas went from Triton's own to 13.0.88; in _norm_rope_kernel: ") for row in rows)
    untouched = tuple(case.model_copy(update={"head": case.base}) for case in report.cases)
    assert not any(row.cause for row in judge([report.model_copy(update={"cases": untouched})], Settings()).rows)
