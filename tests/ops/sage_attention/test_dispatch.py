import pytest
import torch

from kernelwatch_ops import sage_attention
from kernelwatch_ops._runtime import device as _device
from kernelwatch_ops._sage_attention import dispatch
from kernelwatch_ops._sage_attention.problem import Problem
from ops.sage_attention.inputs import MODES, assert_accurate, draw, exact

pytestmark = pytest.mark.usefixtures("faithful_interpreter")


def test_small_inputs_are_accurate(triton_device):
    q, k, v = draw(triton_device, 70, 140, heads=2)
    result = sage_attention(q, k, v, is_causal=True, causal_align="bottom_right")
    assert_accurate(result, exact(q, k, v, 70)[0])


@pytest.mark.parametrize(
    ("sizes", "mode", "expected"),
    [
        ({}, "fp32", "tiled"),
        ({}, "fp8", "hopper_tiled"),
        ({"keys": 512, "dim": 128}, "fp32", "tiled"),
        ({"keys": 513}, "fp32", "hopper_tiled"),
        ({"batch": 40}, "fp32", "hopper_tiled"),
        ({"batch": 40, "dim": 60}, "fp8", "tiled"),
    ],
)
def test_small_inputs_and_unaligned_rows_are_left_to_the_portable_kernel(monkeypatch, sizes, mode, expected):
    pytest.importorskip("triton")
    chosen = []
    monkeypatch.setattr(_device, "TRITON_DEVICE_TYPES", {"cpu"})
    monkeypatch.setattr(dispatch, "card_of", lambda device: _device.Card(90, 132, 227 * 1024))
    monkeypatch.setattr(dispatch.portable, "prepare_keys", lambda *_: None)
    monkeypatch.setattr(dispatch.portable, "attend_tiled", lambda *_, **__: chosen.append("tiled"))
    monkeypatch.setattr("kernelwatch_ops._sage_attention.hopper.attend_tiled", lambda *_: chosen.append("hopper_tiled"))
    sage_attention(*draw("cpu", **{"queries": 320, "keys": 320, "heads": 4} | sizes), **MODES[mode])
    assert chosen == [expected]


@pytest.mark.parametrize(
    ("heads", "keys", "diagonal", "in_one_group", "persistent"),
    [
        (64, 8192, None, False, True),
        (64, 8192, 0, False, False),
        (256, 2048, 0, False, True),
        (10, 8192, 0, True, True),
        (10, 8192, None, False, True),
    ],
)
def test_only_long_causal_heads_in_several_groups_start_a_program_for_each_job(
    heads, keys, diagonal, in_one_group, persistent
):
    q, card = torch.empty(1, heads, keys, 128, device="meta"), _device.Card(90, 132, 227 * 1024)
    problem = Problem(q, q, q, q, None, 1.0, diagonal, "fp32")
    schedule = dispatch._schedule(heads, keys, dispatch._rows_together(problem), diagonal is None, card)
    assert (schedule.together == heads) == in_one_group
    assert dispatch._programs(problem, schedule, card) == (132 if persistent else schedule.jobs)
