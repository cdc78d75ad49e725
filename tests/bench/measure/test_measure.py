"""One case through a worker, on whatever device there is."""

import pytest
import torch

from kernelwatch_bench._records.evidence import add_round
from kernelwatch_bench._records.messages import WITH_PEERS
from toy import SUITE


def test_an_element_left_unwritten_fails_though_stale_memory_holds_the_answer(measure):
    kernel = measure("2 * x\nout = torch.empty_like(x)\nout[1:] = 2 * x[1:]\nreturn out")["kernel"]
    assert kernel["status"] == "failed"
    assert "at [0] it gives nan" in kernel["reason"]


def test_pytorchs_own_not_implemented_is_a_failure(measure):
    kernel = measure("return x.to_sparse().softmax(0)")["kernel"]
    assert kernel["status"] == "failed"
    assert kernel["reason"].startswith("NotImplementedError")


def test_an_argument_that_the_commit_lacks_is_a_skip(measure):
    outcomes = measure(suite=SUITE.replace('need("double")', 'need("double", "out")'))
    assert outcomes == {"kernel": {"status": "skipped", "reason": "double takes no argument 'out' at this commit"}}


def test_a_kernel_that_spoils_its_input_spoils_no_one_elses(measure):
    outcomes = measure("return x.zero_()")
    assert [each["status"] for each in outcomes.values()] == ["failed", "measured"]


def test_rivals_are_gated_and_answer_for_themselves(measure):
    rivals = """
        @family.baseline
        def cheat(case, x):
            return Call(lambda x: x, x)

        @family.peer
        def absent(case, x):
            import no_such_library

        @family.peer
        def crashing(case, x):
            __import__("os")._exit(3)

        @family.floor
        def copy(case, x):
            return Call(torch.neg, x)
    """
    outcomes = measure(extra=rivals, roles=WITH_PEERS)
    assert {label: each["status"] for label, each in outcomes.items()} == {
        "kernel": "measured",
        "baseline:eager": "measured",
        "baseline:cheat": "failed",
        "peer:absent": "skipped",
        "peer:crashing": "failed",
        "floor:copy": "measured",
    }
    assert outcomes["peer:crashing"]["reason"] == "crashed: exit status 3"


def test_two_versions_share_a_process(measure):
    outcomes = measure({"base": "return 2 * x", "head": "return 2.002 * x"})
    assert outcomes["kernel@base"]["error"] == 0
    assert outcomes["kernel@head"]["error"] == pytest.approx(1e-3, rel=1e-3)


def test_two_versions_read_the_same_memory_and_each_finds_it_fresh(measure, tmp_path):
    in_place = f"print(x.data_ptr(), file=open({str(tmp_path / 'addresses')!r}, 'a'))\nreturn x.mul_(2)"
    declared = SUITE.replace('need("double"), x', 'need("double"), x, overwrites=[x]')
    outcomes = measure({"base": in_place, "head": in_place}, suite=declared, timed=False)
    assert outcomes["kernel@base"]["error"] == outcomes["kernel@head"]["error"] == 0
    first_calls = 6 if torch.cuda.is_available() else 2
    assert len(set((tmp_path / "addresses").read_text().split()[:first_calls])) == 1


def test_a_one_off_value_must_have_its_parameters_type(measure):
    assert measure(case="size=big")["kernel"]["reason"] == "ValueError: size takes a value like 8, not big"


@pytest.mark.parametrize("failing_round", [0, 1])
def test_a_failure_in_any_round_leaves_no_time(failing_round):
    line = {}
    for index in range(2):
        good = {"status": "measured", "samples": [1.0], "host_samples": [1.0]}
        outcome = {"status": "failed", "reason": "a race"} if index == failing_round else good
        add_round(line, {"implementations": {"kernel": outcome}})
    assert line == {"implementations": {"kernel": {"status": "failed", "reason": "a race"}}}


@pytest.mark.gpu
def test_a_kernel_that_does_no_work_in_the_graph_fails(measure):
    remembering = "if not hasattr(double, 'kept'): double.kept = 2 * x\nx + 1\nreturn double.kept"
    assert "it gives nan" in measure(remembering)["kernel"]["reason"]


ON_THE_DEFAULT_STREAM = """
    import time

    def late_double(x):
        time.sleep(0.002)
        with torch.cuda.stream(torch.cuda.default_stream() if x.is_cuda else None):
            return 2 * x

    @family.baseline
    def extension(case, x):
        return Call(late_double, x, default_stream=True)
"""


def test_a_rival_on_the_default_stream_is_timed_by_the_clock_of_its_device(measure):
    rival = measure(extra=ON_THE_DEFAULT_STREAM)["baseline:extension"]
    assert rival["status"] == "measured"
    assert (min(rival["samples"]) < 0.002) == torch.cuda.is_available()


@pytest.mark.gpu
def test_a_rival_on_the_default_stream_may_wait_for_the_card(measure):
    waiting = ON_THE_DEFAULT_STREAM.replace("time.sleep(0.002)", "torch.cuda.synchronize()")
    assert measure(extra=waiting)["baseline:extension"]["status"] == "measured"


@pytest.mark.gpu
def test_a_fault_on_the_card_costs_only_its_own_cell(measure):
    outcomes = measure("return x[torch.full((8,), 99, device=x.device)]")
    assert outcomes["kernel"]["status"] == "failed"
    assert outcomes["baseline:eager"]["launch_count"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize(("clock", "status"), [("cold", "failed"), ("wall", "measured")])
def test_a_kernel_that_waits_for_the_card_needs_the_wall_clock(measure, clock, status):
    outcomes = measure("x.sum().item()\nreturn 2 * x", suite=SUITE.replace("small=True", f"clock={clock!r}"))
    assert [outcomes[label]["status"] for label in ("kernel", "baseline:eager")] == [status, "measured"]


@pytest.mark.gpu
def test_an_old_graph_among_the_garbage_breaks_no_capture(measure):
    littering = """
        import gc
        if not torch.cuda.is_current_stream_capturing():
            cycle = [torch.cuda.CUDAGraph()]
            cycle[0].capture_begin()
            x + 1
            cycle[0].capture_end()
            cycle.append(cycle)
            double.litter = cycle
        else:
            double.litter = None
            gc.set_threshold(1, 1, 1)
            [[] for _ in range(100)]
            gc.set_threshold(700, 10, 10)
        return 2 * x
    """
    assert measure(littering)["kernel"]["status"] == "measured"


@pytest.mark.gpu
def test_a_compiled_baseline_leaves_triton_its_cache_and_assembler(measure):
    compiling = """
        @family.baseline
        def compiling(case, x):
            from triton import knobs

            before = knobs.cache.dir, knobs.nvidia.ptxas
            fused = torch.compile(lambda x: 2 * x)
            fused(x)
            assert (knobs.cache.dir, knobs.nvidia.ptxas) == before
            return Call(fused, x)
    """
    assert measure(extra=compiling)["baseline:compiling"]["status"] == "measured"
