"""Replays are held against the full calls that they stand for. Each check runs in a process without the interpreter."""

import gc
import sys
import weakref
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import kernelwatch_ops as ops
from compiling import run_without_interpreter
from kernelwatch_ops._runtime import replay
from kernelwatch_ops._runtime.launch import launch
from kernelwatch_ops._runtime.replay import CALLS_BEFORE_REPLAY, replayed
from kernelwatch_ops._runtime.workspace import scratch
from ops.runtime.test_launch import calls_of_every_family, idle
from ops.stand_in import Binary, blank, launches_of, posing_as, triton


class NewMemory(TorchDispatchMode):
    """Keeps what a call allocates, so that an address in it can be named in a way that two calls share."""

    def __init__(self):
        super().__init__()
        self.storages, self.order = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view and not func._schema.is_mutable:
            self.storages += [leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)]
        return result

    def name(self, value):
        if hasattr(value, "block_shape"):
            return self.name(value.base.data_ptr()), value.shape, value.strides, value.block_shape, value.layout
        value = value.data_ptr() if torch.is_tensor(value) else value
        for storage in self.storages if isinstance(value, int) else ():
            if 0 <= (offset := value - storage.data_ptr()) < storage.nbytes():
                return "new", self.order.setdefault(storage.data_ptr(), len(self.order)), storage.nbytes(), offset
        return value


def observed(call):
    """Return what the call launches and returns, and the names of the kernels that were launched by a replay."""
    results = []
    with NewMemory() as memory:
        launches = launches_of(lambda: results.extend(tree_leaves(call())))
    named = [(binary, head, list(map(memory.name, arguments))) for binary, head, arguments in launches]
    returned = [(memory.name(each), each.dtype, each.shape, each.stride()) for each in results if each is not None]
    by_replay = {binary.name for binary, _, arguments in launches if not any(map(torch.is_tensor, arguments))}
    return (named, returned), by_replay


def checked(call):
    """Assert that the call does what it would without replays, and name the kernels that a replay launched."""
    found, by_replay = observed(call)
    with mock.patch.object(replay, "_replays", {}), mock.patch.object(replay, "_calls", {}):
        expected, none = observed(call)
    assert found == expected, f"{found}\n{expected}"
    assert not none
    return by_replay


def learn(call):
    for _ in range(CALLS_BEFORE_REPLAY):
        launches_of(call)


def rope_inputs(offset=0):
    return blank(3, 2, 64, offset=offset), blank(9, 64, dtype=torch.float32), blank(3, dtype=torch.int32)


def check_every_family_on_other_tensors():
    by_replay = set()
    for sizes in ((1, 0), (17, 1), (100, 0)):
        for call in calls_of_every_family(*sizes):
            learn(call)
        for call in calls_of_every_family(*sizes):
            by_replay |= checked(call)
    assert by_replay >= {
        "_hopper_attention_gradients_kernel",
        "_hopper_conv_kernel",
        "_hopper_varlen_attention_kernel",
        "_hopper_wide_conv_kernel",
        "_implicit_gemm_kernel",
        "_layer_norm_kernel",
        "_list_taps_kernel",
        "_look_up_neighbors_kernel",
        "_merge_runs_kernel",
        "_norm_rope_kernel",
        "_sage_fused_kernel",
        "_sage_hopper_fused_kernel",
        "_sage_hopper_tiled_kernel",
        "_sage_keys_kernel",
        "_varlen_attention_kernel",
        "_weight_gradient_kernel",
    }


def check_a_tensor_passed_twice_and_then_two():
    q, freqs, positions = rope_inputs()
    learn(lambda: ops.norm_rope(q, freqs, positions, out=q))
    out = blank(3, 2, 64)
    assert checked(lambda: ops.norm_rope(q, freqs, positions, out=out))
    replay.forget_replays()
    assert all(ops.norm_rope(q, freqs, positions, out=out) is out for _ in range(2 * CALLS_BEFORE_REPLAY))


def check_another_kind_is_checked_and_planned_afresh():
    q, freqs, positions = rope_inputs()
    learn(lambda: ops.norm_rope(q, freqs, positions, 1))
    others = [q[:, :1], q.half(), blank(2, 3, 64).transpose(0, 1), rope_inputs(offset=1)[0]]
    assert not any(checked(lambda other=other: ops.norm_rope(other, freqs, positions, 1)) for other in others)
    assert not any(checked(lambda eps=eps: ops.norm_rope(q, freqs, positions, eps)) for eps in (2, 1.0))
    for wrong in (positions[:2], positions.float(), [0, 0, 0], None):
        with pytest.raises((TypeError, ValueError), match=r"^positions must"):
            ops.norm_rope(q, freqs, wrong, 1)


def check_scratch_comes_from_the_workspace_that_is_passed():
    q = blank(1, 1, 200, 64)
    learn(lambda: ops.sage_attention(q, q, q, workspace=ops.Workspace()))
    workspace = ops.Workspace()
    assert observed(lambda: ops.sage_attention(q, q, q, workspace=workspace))[1]
    assert workspace._buffers
    assert checked(lambda: ops.sage_attention(q, q, q, workspace=workspace))


def check_what_a_replay_could_not_repeat_runs_in_full():
    def launching(first, second=None):
        launch(idle, (1, 1, 1), (first, second), (2,), CONSTANT=0)
        return first

    x, elsewhere, workspace = blank(4, 4), blank(4), ops.Workspace()
    bodies = [
        lambda x: launching(x.zero_()),
        lambda x: launching(x, x.T.reshape(16)),
        lambda x: launching(x, elsewhere),
        lambda x: launching(x, scratch(workspace, "test", 4, x.dtype, x.device)),
        lambda x: launching(x)[1:],
        lambda x: replay.do_not_replay() or launching(x),
    ]
    for mode in (torch.no_grad, torch.inference_mode):
        for body in [launching, *bodies]:
            replay.forget_replays()
            with mode():
                learn(call := lambda function=replayed(body): function(x))  # noqa: B008
                assert bool(observed(call)[1]) == (body is launching)


def check_autograd_autocast_and_tf32_are_followed():
    q, totals = blank(4, 1, 64), blank(2, dtype=torch.int32)

    def attend(q=q):
        return ops.varlen_attention(q, q, q, totals, totals, 4, 4)

    with torch.inference_mode():
        learn(attend)
    assert checked(attend)
    assert not attend().is_inference()
    assert attend(blank(4, 1, 64).requires_grad_()).grad_fn
    with mock.patch.object(torch, "is_autocast_enabled", return_value=True):
        assert not checked(attend)
    learn(wide := lambda q=q.float(): attend(q))  # noqa: B008
    assert not checked(wide)


def check_a_profiler_sees_every_launch():
    inputs = rope_inputs()
    learn(call := lambda: ops.norm_rope(*inputs))
    triton.knobs.runtime.launch_enter_hook.add(print)
    assert not checked(call)


def check_no_tensor_is_kept_and_kinds_are_bounded():
    q = blank(1, 1, 1100, 64)
    learn(lambda q=q: ops.sage_attention(q, q, q))
    storage = weakref.ref(q.untyped_storage())
    del q
    Binary.launches.clear()
    gc.collect()
    assert replay._replays
    assert storage() is None
    inputs = rope_inputs()
    with mock.patch.object(replay, "_MOST_KINDS", 5):
        for eps in range(20):
            learn(lambda eps=eps: ops.norm_rope(*inputs, eps))
            assert len(replay._replays) <= len(replay._calls) <= 5


@pytest.mark.parametrize("check", [name for name in dir() if name.startswith("check_")])
def test_replays(check):
    run_without_interpreter(__file__, check)


def test_each_function_is_compiled_apart_from_the_others():
    torch.compiler.reset()
    q, freqs, positions = rope_inputs()
    with torch._dynamo.config.patch(recompile_limit=1):
        torch.compile(ops.norm_rope, backend="eager", fullgraph=True)(q, freqs, positions)
        torch.compile(ops.sparse_layer_norm, backend="eager", fullgraph=True)(q[0])


if __name__ == "__main__":
    with posing_as("sm_90"):
        globals()[sys.argv[1]]()
