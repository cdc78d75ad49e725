import inspect

import pytest
import torch
from torch.nn import functional

from kernelwatch_ops import sage_attention, scaled_dot_product_attention
from kernelwatch_ops._runtime.device import Card
from kernelwatch_ops._sage_attention import drop_in

pytorch = functional.scaled_dot_product_attention


@pytest.fixture
def always_faster(monkeypatch):
    monkeypatch.setattr(drop_in, "_is_faster", lambda *_: True)


def draw(queries=40, keys=50, *, batch=2, heads=4, kv_heads=4, dim=64, dtype=torch.float16, device="cpu"):
    """As models hold them: tokens before heads in memory."""
    sizes = [(queries, heads), (keys, kv_heads), (keys, kv_heads)]
    return [torch.randn(batch, *size, dim, dtype=dtype, device=device).transpose(1, 2) for size in sizes]


def relative_l1(found, expected):
    return ((found.float() - expected).abs().sum() / expected.float().abs().sum()).item()


def test_it_takes_pytorchs_arguments_with_their_defaults():
    theirs = torch.ops.aten.scaled_dot_product_attention.default._schema.arguments
    ours = list(inspect.signature(scaled_dot_product_attention).parameters.values())
    assert [each.name for each in ours] == [*(each.name for each in theirs), "pv_dtype"]
    assert [each.default for each in ours[3:-1]] == [each.default_value for each in theirs[3:]]


@pytest.mark.usefixtures("always_faster")
@pytest.mark.parametrize(
    ("sizes", "options"),
    [({}, {}), ({}, {"is_causal": True}), ({}, {"scale": 0.05}), ({"kv_heads": 2}, {"enable_gqa": True})],
)
def test_sage_attention_means_what_pytorch_does(sizes, options):
    q, k, v = draw(**sizes)
    found = scaled_dot_product_attention(q, k, v, **options)
    # Close, and with the rounding that shows which of the two ran.
    assert 0.002 < relative_l1(found, pytorch(q, k, v, **options)) < 0.025
    assert found.transpose(1, 2).is_contiguous()


@pytest.mark.usefixtures("always_faster")
def test_fp8_is_passed_on_and_other_types_are_named():
    q, k, v = draw()
    assert torch.equal(scaled_dot_product_attention(q, k, v, pv_dtype="fp8"), sage_attention(q, k, v, pv_dtype="fp8"))
    with pytest.raises(ValueError, match=r"^pv_dtype must"):
        scaled_dot_product_attention(q, k, v, pv_dtype="int8")


@pytest.mark.usefixtures("always_faster")
@pytest.mark.parametrize(("dim", "used"), [(64, "fp16"), (128, "fp8")])
def test_only_wide_causal_heads_take_fp8(dim, used):
    q, k, v = draw(40, 40, dim=dim)
    found = scaled_dot_product_attention(q, k, v, is_causal=True, pv_dtype="fp8")
    assert torch.equal(found, sage_attention(q, k, v, is_causal=True, pv_dtype=used))


HANDED_OVER = {
    "a mask": lambda attend, q, k, v: attend(q, k, v, torch.rand(40, 50) < 0.8),
    "dropout": lambda attend, q, k, v: attend(q, k, v, dropout_p=0.5),
    "gradients": lambda attend, q, k, v: torch.autograd.grad(attend(q, k.requires_grad_(), v).sum(), k)[0],
    "fp32": lambda attend, q, k, v: attend(q.float(), k.float(), v.float()),
    "three axes": lambda attend, q, k, v: attend(q[0], k[0], v[0]),
    "broadcast keys": lambda attend, q, k, v: attend(q, k[:1], v[:1]),
    "narrower values": lambda attend, q, k, v: attend(q, k, v[..., :32]),
    "strided channels": lambda attend, q, k, v: attend(q[..., ::2], k[..., ::2], v[..., ::2]),
    "vmap": lambda attend, q, k, v: torch.vmap(attend)(q[None], k[None], v[None]),
}


@pytest.mark.usefixtures("always_faster")
@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("kind", HANDED_OVER)
def test_what_sage_attention_lacks_goes_to_pytorch(kind):
    results = []
    for attend in scaled_dot_product_attention, pytorch:
        torch.manual_seed(0)
        results.append(HANDED_OVER[kind](attend, *draw()))
    assert torch.equal(*results)


@pytest.mark.usefixtures("always_faster")
def test_bad_calls_get_pytorchs_errors():
    q, k, v = draw(kv_heads=2)
    with pytest.raises(RuntimeError, match="must match"):
        scaled_dot_product_attention(q, k, v)
    with pytest.raises(RuntimeError, match="same dtype"):
        scaled_dot_product_attention(q, q.bfloat16(), q)


def test_it_can_take_pytorchs_place_and_leaves_the_cpu_to_it(monkeypatch):
    monkeypatch.setattr(functional, "scaled_dot_product_attention", scaled_dot_product_attention)
    q, k, v = draw()
    assert torch.equal(functional.scaled_dot_product_attention(q, k, v), pytorch(q, k, v))


@pytest.mark.parametrize(
    ("sizes", "capability", "expected"),
    [
        ({}, 90, True),
        ({}, 80, False),
        ({"dim": 64}, 90, True),
        ({"dim": 256}, 90, False),
        ({"queries": 4096, "keys": 4096, "batch": 1}, 90, False),
        ({"queries": 2048, "keys": 2048, "batch": 5}, 90, True),
        ({"queries": 2048, "keys": 2048, "batch": 50, "is_causal": True}, 90, False),
        ({"queries": 4096, "keys": 4096, "batch": 3, "is_causal": True}, 90, False),
        ({"queries": 4096, "keys": 4096, "batch": 5, "is_causal": True}, 90, True),
        ({"queries": 1}, 90, False),
        ({"queries": 512, "keys": 512}, 90, False),
    ],
)
def test_only_long_heads_on_hopper_count_as_faster(monkeypatch, sizes, capability, expected):
    monkeypatch.setattr(drop_in, "traced_card_of", lambda device: Card(capability, 132, 227 * 1024))
    sizes = {"queries": 32768, "keys": 32768, "dim": 128} | sizes
    is_causal = sizes.pop("is_causal", False)
    assert drop_in._is_faster(*draw(**sizes, device="meta"), is_causal) == expected


@pytest.mark.gpu
def test_a_long_call_under_autocast_and_torch_compile():
    q, k, v = draw(8192, 8192, heads=8, kv_heads=8, dim=128, dtype=torch.float32, device="cuda")
    torch.compiler.reset()
    with torch.autocast("cuda", torch.bfloat16):
        found, expected = scaled_dot_product_attention(q, k, v), pytorch(q, k, v)
        traced = torch.compile(scaled_dot_product_attention, fullgraph=True, backend="aot_eager")(q, k, v)
    assert found.dtype == expected.dtype
    assert relative_l1(found, expected) < 0.025
    assert torch.equal(found, expected) == (torch.cuda.get_device_capability() != (9, 0))
    assert torch.equal(traced, found)
