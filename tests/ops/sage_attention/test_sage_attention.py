import math

import pytest
import torch

from kernelwatch_ops import Workspace, sage_attention
from kernelwatch_ops._runtime import device as _device
from kernelwatch_ops._sage_attention import dispatch
from ops.sage_attention.inputs import MODES, assert_accurate, draw, exact, relative_l1

pytestmark = pytest.mark.usefixtures("faithful_interpreter")

every_mode = pytest.mark.parametrize("mode", MODES)
both_widths = pytest.mark.parametrize("mode", ["fp32", "fp8"])
# One tile of keys takes one launch, and more are quantised up front.
short_and_long = pytest.mark.parametrize("keys", [100, 150])


@pytest.fixture(autouse=True)
def hopper_kernel_at_any_size(monkeypatch):
    """These inputs are small to be quick, and must reach the Hopper kernel all the same."""
    if _device.HAS_TRITON:
        monkeypatch.setattr("kernelwatch_ops._sage_attention.dispatch._FEW_KEYS", 0)


@every_mode
@pytest.mark.parametrize(("keys", "dim"), [(128, 128), (200, 64)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_mode_is_accurate(device, mode, keys, dim, dtype):
    q, k, v = draw(device, keys=keys, dim=dim, dtype=dtype)
    result = sage_attention(q, k, v, **MODES[mode])
    assert result.dtype == dtype
    assert_accurate(result, exact(q, k, v)[0], mode)


@short_and_long
def test_each_mode_does_its_own_arithmetic(triton_device, keys):
    q, k, v = draw(triton_device, keys=keys)
    fp32, mixed, fp16, fp8 = (sage_attention(q, k, v, **options) for options in MODES.values())
    assert not torch.equal(fp32, mixed)
    assert not torch.equal(fp32, fp8)
    # They differ in how tiles are added up, so with one tile they are the same.
    assert torch.equal(mixed, fp16) == (keys <= 128)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (5, 5), (63, 17), (257, 128), (3, 129), (193, 256), (20, 520)])
def test_awkward_lengths(device, queries, keys):
    q, k, v = draw(device, queries, keys)
    assert_accurate(sage_attention(q, k, v), exact(q, k, v)[0])


@pytest.mark.parametrize(("keys", "mode"), [(100, "fp32"), (150, "fp8")])
def test_nhd_with_batches_and_grouped_heads(device, mode, keys):
    q, k, v = draw(device, 9, keys, batch=2, heads=4, kv_heads=2, dim=128)
    nhd = [tensor.transpose(1, 2).contiguous() for tensor in (q, k, v)]
    result, lse = sage_attention(*nhd, tensor_layout="NHD", return_lse=True, **MODES[mode])
    expected, expected_lse = exact(q, k, v)
    assert result.is_contiguous()
    assert_accurate(result.transpose(1, 2), expected, mode)
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0, atol=0.02)


@pytest.mark.parametrize(
    ("queries", "keys", "align", "mode"),
    [
        (100, 100, None, "fp32"),
        (200, 200, None, "fp32"),
        (70, 128, "top_left", "fp32"),
        (70, 128, "bottom_right", "fp8"),
        (150, 40, "bottom_right", "fp32"),
        (70, 300, "top_left", "fp32"),
        (70, 300, "bottom_right", "fp8"),
        (200, 140, "top_left", "fp8"),
        (260, 140, "bottom_right", "fp32"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_causal(device, mode, queries, keys, align):
    q, k, v = draw(device, queries, keys)
    result, lse = sage_attention(q, k, v, is_causal=True, causal_align=align, return_lse=True, **MODES[mode])
    expected, expected_lse = exact(q, k, v, keys - queries if align == "bottom_right" else 0)
    assert_accurate(result, expected, mode)
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0, atol=0.06)


@short_and_long
def test_large_channel_offsets_in_k_cost_no_accuracy(device, keys):
    q, k, v = draw(device, keys=keys)
    plain_error = relative_l1(sage_attention(q, k, v), exact(q, k, v)[0])
    k += 30 * torch.randn(64).to(k)
    result, lse = sage_attention(q, k, v, return_lse=True)
    expected, expected_lse = exact(q, k, v)
    assert relative_l1(result, expected) <= 1.1 * plain_error
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0, atol=0.02)


@short_and_long
@pytest.mark.parametrize("q_size", [2**-13, 2**13])
def test_accuracy_does_not_depend_on_magnitude(device, keys, q_size):
    q, k, v = draw(device, keys=keys)
    q, k = q * q_size, k / q_size
    assert_accurate(sage_attention(q, k, v), exact(q, k, v)[0])


@short_and_long
def test_bf16_values_beyond_the_range_of_fp16(device, keys):
    q, k, v = draw(device, keys=keys, dtype=torch.bfloat16)
    v *= 1e10
    assert_accurate(sage_attention(q, k, v), exact(q, k, v)[0])


@short_and_long
@pytest.mark.parametrize("sm_scale", [0.05, 0, -0.1])
def test_sm_scale(device, keys, sm_scale):
    q, k, v = draw(device, keys=keys)
    result, lse = sage_attention(q, k, v, sm_scale=sm_scale, return_lse=True)
    expected, expected_lse = exact(q, k, v, sm_scale=sm_scale)
    assert_accurate(result, expected)
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0, atol=0.02)


@short_and_long
@pytest.mark.parametrize("poisoned", [0, 1, 2], ids=["q", "k", "v"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nan_in_an_input_reaches_the_output(device, keys, poisoned):
    arguments = draw(device, keys=keys)
    arguments[poisoned][0, 0, 3, 5] = math.nan
    assert sage_attention(*arguments)[0, 0, 3, 5].isnan()


@short_and_long
def test_hard_seven_query_heads_on_one(device, keys):
    q, k, v = draw(device, 5, keys, heads=7)
    assert_accurate(sage_attention(q, k, v), exact(q, k, v)[0])


def test_hard_head_size_100_with_zero_queries(device):
    q, k, v = draw(device, 2, 2, dim=100)
    torch.testing.assert_close(sage_attention(q.zero_(), k, v), v.mean(2, keepdim=True).expand_as(q))


@short_and_long
@pytest.mark.parametrize(("dim", "margin", "mode"), [(100, 1, "fp32"), (80, 16, "fp32"), (80, 16, "fp8")])
def test_hard_views_with_nan_all_round(device, keys, dim, margin, mode):
    def framed(tensor):
        frame = tensor.new_full((1, tensor.shape[1], tensor.shape[2] + 2, dim + 2 * margin), math.nan)
        return frame, frame[:, :, 1:-1, margin:-margin].copy_(tensor)

    q, k, v = draw(device, keys=keys, dim=dim)
    frame, out = framed(torch.zeros_like(q))
    assert sage_attention(*(framed(tensor)[1] for tensor in (q, k, v)), out=out, **MODES[mode]) is out
    assert_accurate(out, exact(q, k, v)[0], mode)
    assert frame.isnan().sum() == frame.numel() - out.numel()


@pytest.mark.parametrize(("tokens", "stride"), [(3, 2**30), (129, 2**24)])
def test_hard_tokens_beyond_32_bit_offsets(device, tokens, stride):
    q, k, v = draw(device, tokens, tokens)
    # Straight from storage, so that the pages in between are never touched.
    storage = torch.UntypedStorage(2 * (2**31 + 256), device=device)
    *far_apart, out = (q.new_zeros(0).set_(storage, 64 * i, q.shape, (64, 64, stride, 1)) for i in range(4))
    for view, tensor in zip(far_apart, (q, k, v), strict=True):
        view.copy_(tensor)
    assert torch.equal(sage_attention(*far_apart, out=out), sage_attention(q, k, v))


@both_widths
@pytest.mark.parametrize("keys", [1, 100, 150])
def test_hard_constant_keys_and_a_zero_channel_of_v(device, mode, keys):
    q, k, v = draw(device, keys=keys)
    k.fill_(3)
    v[..., 7] = 0
    result = sage_attention(q, k, v, **MODES[mode])
    assert result[..., 7].eq(0).all()
    assert_accurate(result, exact(q, k, v)[0], mode)


def test_hard_single_key_gives_its_value(device):
    q, k, v = draw(device, keys=1)
    assert torch.equal(sage_attention(q, k, v), v.expand_as(q))


def test_hard_causal_alignment_must_be_named(device):
    q, k, v = draw(device, 1, 2)
    q.zero_()
    v[:, :, 0], v[:, :, 1] = 1, 3
    with pytest.raises(ValueError, match=r"^causal_align must"):
        sage_attention(q, k, v, is_causal=True)
    assert sage_attention(q, k, v, is_causal=True, causal_align="bottom_right").eq(2).all()
    assert sage_attention(q, k, v, is_causal=True, causal_align="top_left").eq(1).all()


@both_widths
@pytest.mark.parametrize("keys", [5, 150])
def test_hard_log_sum_exp_of_zero_queries(device, mode, keys):
    q, k, v = draw(device, keys=keys)
    _, lse = sage_attention(q.zero_(), k, v, return_lse=True, **MODES[mode])
    torch.testing.assert_close(lse, torch.full((1, 1, 40), math.log(keys), device=device))


@pytest.mark.parametrize("empty", ["batch", "heads", "queries", "keys"])
def test_hard_empty_inputs(device, empty):
    q, k, v = draw(device, **{empty: 0})
    result, lse = sage_attention(q, k, v, return_lse=True)
    assert torch.equal(result, torch.zeros_like(q))
    assert torch.equal(lse, torch.full(q.shape[:3], -math.inf, device=device))


@short_and_long
def test_keys_expanded_over_the_batch(device, keys):
    q, k, v = draw(device, 9, keys, batch=2)
    k, v = k[:1].expand_as(k), v[:1].expand_as(v)
    assert_accurate(sage_attention(q, k, v), exact(q, k, v)[0])


@both_widths
def test_queries_expanded_over_the_batch(device, mode):
    q, k, v = draw(device, 9, 150, batch=2)
    q = q[:1].expand_as(q)
    assert_accurate(sage_attention(q, k, v, **MODES[mode]), exact(q, k, v)[0], mode)


@short_and_long
def test_inputs_are_kept_unless_q_is_the_output(device, keys):
    arguments = draw(device, keys=keys)
    copies = [tensor.clone() for tensor in arguments]
    expected = sage_attention(*arguments)
    assert all(map(torch.equal, arguments, copies))
    assert torch.equal(sage_attention(*arguments, out=arguments[0]), expected)


def test_a_workspace_serves_calls_of_any_size(triton_device):
    workspace = Workspace()
    for keys, mode in [(130, "fp32"), (260, "fp8"), (130, "fp32")]:
        arguments = draw(triton_device, 5, keys)
        found = sage_attention(*arguments, workspace=workspace, **MODES[mode])
        assert torch.equal(found, sage_attention(*arguments, **MODES[mode]))


def test_pytorch_path_in_several_steps(monkeypatch):
    arguments = draw("cpu", 100, 100)
    expected = sage_attention(*arguments, is_causal=True, return_lse=True)
    monkeypatch.setattr("kernelwatch_ops._sage_attention.torch_path._SCORES_AT_ONCE", 6000)
    torch.testing.assert_close(sage_attention(*arguments, is_causal=True, return_lse=True), expected)


@short_and_long
def test_torch_compile_equals_eager(device, keys):
    workspace = Workspace()

    def attend(q, k, v):
        return sage_attention(q, k, v, tensor_layout="NHD", return_lse=True, workspace=workspace)

    arguments = [tensor.transpose(1, 2) for tensor in draw(device, 5, keys)]
    torch.compiler.reset()
    traced = torch.compile(attend, fullgraph=True, backend="inductor" if device.type == "cuda" else "aot_eager")
    assert all(map(torch.equal, traced(*arguments), attend(*arguments)))


@pytest.mark.gpu
@both_widths
@short_and_long
def test_graph_replay_reads_what_the_call_before_it_wrote(mode, keys):
    q, k, _ = draw("cuda", keys, keys, batch=8, heads=8, kv_heads=8)
    workspace = Workspace()

    def chain(wait):
        x = q
        for _ in range(4):
            x = sage_attention(x, x, x, workspace=workspace, **MODES[mode])
            wait()
        return x

    chain(torch.cuda.synchronize)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = chain(lambda: None)
    q.copy_(k)
    graph.replay()
    assert torch.equal(replayed, chain(torch.cuda.synchronize))


@pytest.mark.gpu
@both_widths
@pytest.mark.parametrize(
    ("batch", "queries", "keys", "dim", "is_causal"),
    [
        (32, 160, 128, 64, False),
        (12, 256, 128, 128, False),
        (17, 700, 77, 128, False),
        (6, 1500, 1100, 128, False),
        (6, 1500, 1500, 64, True),
        (3, 3400, 600, 64, False),
    ],
)
def test_a_full_card_is_accurate_and_repeats_bit_for_bit(mode, batch, queries, keys, dim, is_causal):
    q, k, v = draw("cuda", queries, keys, batch=batch, heads=8, kv_heads=4, dim=dim)
    first, *others = (sage_attention(q, k, v, is_causal=is_causal, **MODES[mode]) for _ in range(10))
    assert all(torch.equal(first, other) for other in others)
    assert_accurate(first, exact(q, k, v, 0 if is_causal else None)[0], mode)


@pytest.mark.gpu
@both_widths
@pytest.mark.parametrize("dim", [64, 128])
def test_many_short_jobs_in_place(mode, dim):
    """Each program fetches its next queries while it writes the last ones' results. Some queries see no key."""
    q, k, v = draw("cuda", 1100, 300, batch=16, heads=8, kv_heads=2, dim=dim)
    expected, expected_lse = exact(q, k, v, -800)
    options = {"is_causal": True, "causal_align": "bottom_right", "return_lse": True}
    found, lse = sage_attention(q, k, v, out=q, **options, **MODES[mode])
    assert_accurate(found, expected, mode)
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0, atol=0.1)


@pytest.mark.gpu
@pytest.mark.parametrize(("is_causal", "short_head"), [(False, 0), (True, 0), (True, 2**30)])
def test_heads_that_run_in_groups_of_unequal_size(is_causal, short_head, monkeypatch):
    monkeypatch.setattr(dispatch, "_SHORT_HEAD", short_head)
    monkeypatch.setattr(dispatch, "_rows_together", lambda _: 7)
    q, k, v = draw("cuda", 1500, 1500, batch=3, heads=8, kv_heads=4, dim=64)
    found = sage_attention(q, k, v, is_causal=is_causal, out=torch.full_like(q, torch.nan))
    assert_accurate(found, exact(q, k, v, 0 if is_causal else None)[0], "fp32")


@pytest.mark.parametrize("dim", [64, 128])
@pytest.mark.parametrize("step", [0.5, 3.0, 7.0, 40.0])
def test_scores_that_climb_from_tile_to_tile(device, step, dim):
    """Only a few rows climb, each at its own rate. A tile's keys are alike, so that rounding costs nothing."""
    q, k, v = draw(device, 64, 1024, dim=dim)
    q, k = torch.zeros_like(q), torch.zeros_like(k)
    q[0, 0, ::11, 0] = torch.linspace(1, 0.5, 6)
    k[0, 0, :, 0] = torch.arange(1024) // 128 * step
    found, lse = sage_attention(q, k, v, sm_scale=1.0, return_lse=True)
    expected, expected_lse = exact(q, k, v, sm_scale=1.0)
    assert_accurate(found, expected)
    torch.testing.assert_close(lse, expected_lse.float(), rtol=0.003, atol=0.02)


@pytest.mark.gpu
def test_fp8_keeps_small_terms_of_a_long_sum():
    q, k, v = draw("cuda", 64, 32768, dim=128)
    v += 4
    assert relative_l1(sage_attention(q, k, v, pv_dtype="fp8"), exact(q, k, v)[0]) < 0.005
