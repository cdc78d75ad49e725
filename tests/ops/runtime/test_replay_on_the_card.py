import pytest
import torch

import kernelwatch_ops as ops
from kernelwatch_ops._runtime import replay

pytestmark = pytest.mark.gpu
WORKSPACE = ops.Workspace()


def draw(*shape, dtype=torch.float16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def indices(end, *shape):
    return torch.randint(end, shape, dtype=torch.int32, device="cuda")


def norm_rope():
    inputs = draw(3, 8, 128), draw(9, 64, dtype=torch.float32), indices(9, 3)
    return lambda: ops.norm_rope(*inputs)


def paged_decode(width, **options):
    inputs = draw(3, 8, 128), *draw(2, 9, 16, 2, 128), indices(9, 3, width), indices(999, 3)
    return lambda: ops.paged_decode(*inputs, **options)


def sage(keys, **options):
    q, (k, v) = draw(1, 512, 2, 64), draw(2, 1, keys, 2, 64)
    return lambda: ops.sage_attention(q, k, v, tensor_layout="NHD", **options)


def convolution(algorithm):
    coords = torch.randperm(512, device="cuda")[:300, None] // torch.tensor([512, 64, 8, 1], device="cuda") % 8
    inputs = draw(300, 64), ops.neighbor_map(coords.int(), (8, 8, 8)), draw(64, 3, 3, 3, 64), draw(64)
    return lambda: ops.submanifold_conv3d(*inputs, algorithm=algorithm)


def layer_norm():
    inputs = draw(300, 64), draw(64), draw(64)
    return lambda: ops.sparse_layer_norm(*inputs)


def attention():
    qkv, totals = draw(96, 3, 2, 64), torch.tensor([0, 40, 96], dtype=torch.int32, device="cuda")
    return lambda: ops.varlen_attention(*qkv.unbind(1), totals, totals, 56, 56)


def experts(tokens, whole_layer):
    x, chosen, alpha = draw(tokens, 128), indices(4, tokens, 2), draw(4, dtype=torch.float32)
    gate_up, down = ops.quantize_nvfp4(draw(4, 128, 128) / 8), ops.quantize_nvfp4(draw(4, 128, 64) / 8)
    typed, routing_weights = gate_up[1].view(torch.float8_e4m3fn), draw(tokens, 2)
    if whole_layer:
        return lambda: ops.moe_layer_w4a16(x, *gate_up, alpha, *down, alpha, chosen, routing_weights)
    return lambda: ops.moe_gemv_w4a16(x, gate_up[0], typed, alpha, chosen)


CALLS = {
    "norm-rope": norm_rope,
    "paged decode, split": lambda: paged_decode(64, return_lse=True),
    "paged decode, balanced in a workspace": lambda: paged_decode(8192, workspace=WORKSPACE),
    "sage, few keys": lambda: sage(77, return_lse=True),
    "sage, many keys": lambda: sage(512),
    "sage, FP8 in a workspace": lambda: sage(512, pv_dtype="fp8", workspace=WORKSPACE),
    "implicit convolution": lambda: convolution("implicit"),
    "masked convolution": lambda: convolution("masked"),
    "layer norm": layer_norm,
    "attention": attention,
    "MoE, few pairs": lambda: experts(3, whole_layer=False),
    "MoE, many pairs": lambda: experts(8000, whole_layer=False),
    "MoE layer": lambda: experts(3, whole_layer=True),
}


@pytest.mark.skipif(torch.version.hip is not None, reason="ROCm is left to Triton's launcher")
@pytest.mark.parametrize("name", CALLS)
def test_a_replay_gives_the_same_bits_on_new_tensors_and_follows_the_stream_into_a_graph(name, monkeypatch):
    if "FP8" in name and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs FP8")
    first, second = CALLS[name](), CALLS[name]()
    expected = second()
    for _ in range(replay.CALLS_BEFORE_REPLAY):
        first()
    monkeypatch.setattr(replay, "_run_and_learn", lambda *_: pytest.fail("the call was not replayed"))
    torch.testing.assert_close(second(), expected, rtol=0, atol=0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = second()
    for tensor in captured if isinstance(captured, tuple) else [captured]:
        tensor.fill_(torch.nan)
    graph.replay()
    torch.testing.assert_close(captured, expected, rtol=0, atol=0)


@pytest.mark.parametrize("tokens", [96, 4096])
def test_replayed_passes_give_the_same_gradients_on_new_tensors(tokens):
    coords = torch.ones(1, 16, 16, 16, device="cuda").nonzero()[:tokens].int()
    totals = torch.tensor([0, tokens], dtype=torch.int32, device="cuda")

    def train(feats, weight, d_out):
        leaves = feats.detach().requires_grad_(), weight.detach().requires_grad_()
        neighbors = ops.neighbor_map(coords, (16, 16, 16), (1, 1, 3))
        x = ops.sparse_layer_norm(ops.submanifold_conv3d(leaves[0], neighbors, leaves[1])).view(tokens, 4, 128)
        return torch.autograd.grad(ops.varlen_attention(x, x, x, totals, totals, tokens, tokens), leaves, d_out)

    first, second = ((draw(tokens, 64), draw(512, 1, 1, 3, 64), draw(tokens, 4, 128)) for _ in range(2))
    expected = train(*second)
    for _ in range(replay.CALLS_BEFORE_REPLAY):
        train(*first)
    torch.testing.assert_close(train(*second), expected, rtol=0, atol=0)
