"""The harness writes evidence and the tracker reads it, and neither imports the other."""

import json
from pathlib import Path
from typing import get_args, get_origin, get_type_hints, is_typeddict

import pytest

from kernelwatch.results.evidence import decode_evidence
from kernelwatch_bench._records.evidence import Evidence
from kernelwatch_bench._records.lines import CaseLine, RunnerLine

STORED = Path(__file__).parents[1] / "stored"


def example(kind):
    """A value of this type, with every key that it may have."""
    if is_typeddict(kind):
        return {key: example(each) for key, each in get_type_hints(kind).items()}
    if get_origin(kind) is list:
        return [example(*get_args(kind))]
    if get_origin(kind) is dict:
        return {"key": example(get_args(kind)[1])}
    return get_args(kind)[0] if get_args(kind) else {str: "text", int: 3, float: 0.5, bool: True}[kind]


def test_the_reader_keeps_every_key_that_the_writer_has_and_expects_no_other():
    line, runner = example(CaseLine), example(RunnerLine)
    written = Evidence()
    written.cases["text", "text"], written.runners["text"] = line, runner
    read = decode_evidence(written.text(commit="c", machine="m", env="e").encode())
    assert read.faults == ()
    assert json.loads(read.cases["text", "text"].model_dump_json()) == {**line, "hardware": runner}


def test_a_kernel_is_described_once_and_comes_back_with_every_launch():
    written = Evidence()
    for case in ("a", "b"):
        written.cases["text", case] = example(CaseLine) | {"case": case}
    text = written.text(commit="c", machine="m", env="e")
    assert (text.count('"registers"'), text.count('"fingerprint"'), text.count('"sm_mhz"')) == (1, 1, 1)
    assert Evidence(text).cases == written.cases


def test_what_many_cases_skip_or_pick_is_said_once():
    skipped = {"status": "skipped", "reason": "not here"}
    written = Evidence()
    for case in ("a", "b"):
        kernel = {"status": "measured", "picks": [{"kernel": "k", "config": "BLOCK=64", "id": case}]}
        outcomes = {"kernel": kernel, "peer:one": skipped, "peer:two": skipped}
        written.cases["f", case] = {"family": "f", "case": case, "runner": "r", "implementations": outcomes}
    text = written.text()
    assert (text.count("not here"), text.count("peer:two"), text.count("BLOCK=64")) == (1, 1, 1)
    assert Evidence(text).cases == written.cases
    read = decode_evidence(text.encode()).cases["f", "b"].implementations
    assert (read["peer:two"].reason, read["kernel"].picks[0].config) == ("not here", "BLOCK=64")


@pytest.mark.parametrize("path", sorted(STORED.glob("**/*.evidence.jsonl")), ids=lambda path: path.name[:8])
def test_an_earlier_format_loses_nothing_when_it_is_written_again(path):
    old = decode_evidence(path.read_bytes())
    text = Evidence(path.read_text()).text(commit=old.commit, machine=old.machine, env=old.env)
    assert any(case.implementations["kernel"].launches for case in old.cases.values())
    assert decode_evidence(text.encode()) == old


def test_a_damaged_description_costs_only_the_cases_that_refer_to_it():
    written = Evidence()
    for case in ("a", "b"):
        kernel = {"status": "measured", "launches": [{"name": f"kernel_{case}"}]}
        written.cases["f", case] = {"family": "f", "case": case, "runner": "r", "implementations": {"kernel": kernel}}
    read = decode_evidence(written.text().replace('"kernel_a"}', "").encode())
    assert list(read.cases) == [("f", "b")]
    assert read.faults[-1] == "line 5: refers to kernel 1, which no earlier line describes"
