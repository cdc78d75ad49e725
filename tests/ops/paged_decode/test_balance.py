"""Batches in a table so wide that the kernels share out the tiles by the lengths."""

import pytest
import torch

from kernelwatch_ops import Workspace, paged_decode
from kernelwatch_ops._paged_decode.dispatch import hopper_plan, portable_plan
from kernelwatch_ops._runtime.device import Card
from ops.paged_decode.inputs import check, draw

WIDE = 4096


@pytest.mark.parametrize("plan", [hopper_plan, portable_plan])
@pytest.mark.parametrize("card", [Card(0, 64, 64 * 1024), Card(90, 132, 227 * 1024)])
@pytest.mark.parametrize(
    ("batch", "tokens", "balanced"),
    [(8, 16 * WIDE, True), (300, 16 * WIDE, True), (1, 16 * WIDE, False), (300, 256, False), (300, 2**30, False)],
)
def test_which_batches_are_balanced(plan, card, batch, tokens, balanced):
    assert plan(card, batch, 8, 2, 128, tokens, 2, 2).balanced == balanced


def test_programs_of_one_warp_are_balanced_at_half_the_length():
    narrow, wide = (hopper_plan(Card(90, 132, 227 * 1024), 64, 8, 8, dim, 4096, 2, 2) for dim in (64, 128))
    assert (narrow.warps, narrow.balanced, wide.warps, wide.balanced) == (1, True, 2, False)


@pytest.mark.parametrize(
    "lengths",
    [(700, 3), (0, 0), (0, 1), (5, 0, 0, 900, 64, 0), (128,) * 8, (65, 1, 1, 1, 600, 0, 130, 7, 200, 64, 0)],
    ids=str,
)
def test_any_lengths(triton_device, lengths):
    check(*draw(triton_device, lengths, width=WIDE))


@pytest.mark.parametrize(("dim", "page", "dtype"), [(100, 16, torch.float16), (64, 3, torch.float32)])
def test_other_shapes(triton_device, dim, page, dtype):
    check(*draw(triton_device, (400, 0, 70), heads=7, kv_heads=1, dim=dim, page=page, dtype=dtype, width=8 * WIDE))


def test_more_sequences_than_one_scan_reads(triton_device):
    lengths = [1] * 257 + [400, 0, 9]
    check(*draw(triton_device, lengths, heads=1, kv_heads=1, dim=16, width=WIDE))


def test_a_window_counts_only_its_own_tiles(triton_device):
    check(*draw(triton_device, (9000, 30, 700, 0) + (1,) * 28, 2, 1, 16, page=1024, width=64), sliding_window=8200)


def test_bad_lengths_and_pages(triton_device):
    q, k, v, table, lengths = draw(triton_device, (300, 64, 200), width=WIDE)
    table[0, 3], lengths[1] = -1, -(2**31)
    assert check(q, k, v, table, lengths)[1].eq(0).all()


def test_a_workspace_carries_nothing_from_one_call_to_the_next(triton_device):
    workspace = Workspace()
    calls = [draw(triton_device, lengths, 2, 1, width=WIDE) for lengths in ((90,) * 17, (900,) + (0,) * 16, (2, 300))]
    for arguments in calls:
        assert torch.equal(check(*arguments, workspace=workspace), paged_decode(*arguments, return_lse=True)[0])


def test_out_may_be_q(triton_device):
    q, *rest = draw(triton_device, (400, 9), width=WIDE)
    expected = paged_decode(q, *rest)
    assert torch.equal(paged_decode(q, *rest, out=q), expected)


@pytest.mark.parametrize("itemsizes", [(2, 1), (2, 2), (4, 4)], ids=str)
@pytest.mark.parametrize("dim", [64, 128, 256, 512])
def test_balanced_programs_are_all_resident_at_once(dim, itemsizes):
    card, kv_heads = Card(90, 132, 227 * 1024), 8
    plan = hopper_plan(card, 64, kv_heads, 4, dim, 16 * WIDE, *itemsizes)
    tiles_bytes = plan.stages * plan.block_tokens * 2 * plan.block_dim * itemsizes[1]
    assert plan.balanced
    assert plan.splits * kv_heads <= card.shared_memory // tiles_bytes * card.multiprocessors
