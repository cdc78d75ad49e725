"""Paged decode on a GPU: programs attend to shares of the context, and a second launch merges the shares."""

import torch

from .._device import card_of
from .._integers import cdiv
from .._launch import launch
from .._workspace import Workspace, scratch
from . import hopper, hopper_merge, portable
from .plan import hopper_plan, portable_plan
from .problem import Problem


def _suits_hopper(problem: Problem) -> bool:
    """Its copies move 16 aligned bytes, and Triton knows only whether an address or a stride divides by 16."""
    q, k, v = problem[:3]
    _, page_size, _, dim = k.shape
    combined = page_size | dim | q.data_ptr() | k.data_ptr() | v.data_ptr()
    for stride in q.stride()[:-1] + k.stride()[:-1] + v.stride()[:-1]:
        combined |= stride
    return combined % 16 == 0


def paged_decode(problem: Problem, workspace: Workspace | None) -> None:
    q, k, v, page_table, seq_lens, scale, window, soft_cap, out, lse = problem
    batch, heads, dim = q.shape
    pages, page_size, kv_heads, _ = k.shape
    group, table_width, device = heads // kv_heads, page_table.shape[1], q.device
    card = card_of(device)
    tokens = table_width * page_size if window is None else min(table_width * page_size, window)
    shapes = (card, batch * kv_heads, group, dim, tokens, q.element_size())

    if card.capability == 90 and _suits_hopper(problem):
        attend, merge, plan = hopper.attend_kernel, hopper_merge.merge_kernel, hopper_plan(*shapes)
        attend_settings = {"STAGES": plan.stages}
        merge_settings = {"SPREAD": plan.spread_merge}
    else:
        attend, merge, plan = portable.attend_kernel, portable.merge_kernel, portable_plan(*shapes)
        attend_settings, merge_settings = {"num_stages": plan.stages}, {}

    sums = stats = None
    if plan.splits > 1:
        shares = batch * heads * plan.splits
        sums = scratch(workspace, "decode sums", shares * plan.block_dim, torch.float32, device)
        stats = scratch(workspace, "decode stats", shares * 2, torch.float32, device)
    strides = page_table.stride(0), seq_lens.stride(0), q.stride(), k.stride(), v.stride(), out.stride()
    launch(
        attend,
        (batch * kv_heads, plan.splits, cdiv(group, plan.block_group)),
        (q, k, v, page_table, seq_lens, out, lse, sums, stats),
        (scale, window, soft_cap, pages, table_width, *strides),
        KV_HEADS=kv_heads,
        GROUP=group,
        DIM=dim,
        PAGE=page_size,
        BLOCK_GROUP=plan.block_group,
        BLOCK_TOKENS=plan.block_tokens,
        BLOCK_DIM=plan.block_dim,
        K_SLOT_STRIDE=k.stride(1),
        V_SLOT_STRIDE=v.stride(1),
        num_warps=plan.warps,
        **attend_settings,
    )
    if plan.splits > 1:
        launch(
            merge,
            (batch * heads, cdiv(dim, plan.merge_slice), 1),
            (sums, stats, out, lse),
            (out.stride(),),
            HEADS=heads,
            DIM=dim,
            SPLITS=plan.splits,
            BLOCK_DIM=plan.block_dim,
            SLICE=plan.merge_slice,
            **merge_settings,
        )
