import pytest
import torch

from kernelwatch_ops import sage_attention
from ops.sage_attention.inputs import draw


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("q", lambda q: q.float()),
        ("q", lambda q: q[0]),
        ("q", lambda q: q.repeat(1, 1, 1, 3)),
        ("q", lambda q: q.repeat(1, 1, 1, 2)[..., ::2]),
        ("q", lambda q: q.tolist()),
        ("k", lambda k: k.bfloat16()),
        ("k", lambda k: k[..., :32]),
        ("k", lambda k: k.repeat(2, 1, 1, 1)),
        ("k", lambda k: k.to("meta")),
        ("v", lambda v: v[:, :, 1:]),
        ("v", lambda v: v.mT.contiguous().mT),
        ("out", lambda out: out.float()),
        ("out", lambda out: out[:, :, :1]),
        ("tensor_layout", lambda _: "BSHD"),
        ("causal_align", lambda _: "left"),
        ("pv_dtype", lambda _: "int8"),
        ("pv_accum_dtype", lambda _: "bf16"),
        ("workspace", lambda _: torch.empty(9)),
    ],
)
def test_a_wrong_argument_is_named(name, spoil):
    q, k, v = draw("cpu")
    arguments = {"q": q, "k": k, "v": v, "out": torch.empty_like(q)}
    arguments[name] = spoil(arguments.get(name))
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        sage_attention(**arguments)


def test_arguments_that_disagree_are_named():
    with pytest.raises(ValueError, match=r"^k must have a number of heads that divides"):
        sage_attention(*draw("cpu", heads=3, kv_heads=2))
    with pytest.raises(ValueError, match=r"^pv_accum_dtype must be 'fp32' when"):
        sage_attention(*draw("cpu"), pv_dtype="fp8", pv_accum_dtype="fp16")
