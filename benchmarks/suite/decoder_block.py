"""The sparse 3D decoder block, stage by stage, on the voxels of a sphere's surface.

conv, convs: one convolution, and three in a row. attention: one call over four packed sequences, or over one of so
many tokens. combined: two convolutions and that call. block: the whole module, with its voxels cut into runs of those
lengths. convnext: TRELLIS.2's block, which is a convolution, a layer norm, a SiLU MLP four times as wide, and a skip
connection.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from kernelwatch_bench import Call, Case, Family, Ops, Tolerance, Work, grid

from . import _decoder_block_layers as layers
from ._decoder_block_layers import Attention, Convs, Norm

LENGTHS = (256, 192, 128, 64)
HEAD_DIM = 64
EPS = 1e-6
CONVS = {"conv": 1, "convs": 3, "attention": 0, "combined": 2, "block": 2, "convnext": 1}
ALGORITHMS = ["implicit", "masked"]
FORWARD, TRAINING = "forward", "forward+backward"

Tensors = Mapping[str, torch.Tensor]
Forward = Callable[[Tensors], list[torch.Tensor]]
ConvsOn = Callable[[torch.Tensor, int], Convs]
AttentionOver = Callable[[Sequence[int], torch.device], Attention]


class Inputs(NamedTuple):
    coords: torch.Tensor
    lengths: list[int]
    tensors: dict[str, torch.Tensor]
    """Activations and parameters: all that a backward pass gives a gradient for."""
    d_outputs: list[torch.Tensor]


def runs_of(voxels: int) -> list[int]:
    lengths = cycle(LENGTHS)
    runs: list[int] = []
    while sum(runs) < voxels:
        runs.append(min(next(lengths), voxels - sum(runs)))
    return runs


def head_dim(case: Case) -> int:
    return int(case.params.get("dim", HEAD_DIM))


def inputs(case: Case, device: torch.device) -> Inputs:
    def draw(*shape: int, fan_in: int = 1) -> torch.Tensor:
        return torch.randn(shape, device=device).mul(fan_in**-0.5).half()

    coords = layers.shell(case.res if CONVS[case.stage] else 0, device)
    lengths, tensors, d_outputs = [], {}, []
    if CONVS[case.stage]:
        channels = case.channels
        tensors["feats"] = draw(len(coords), channels)
        # A voxel of the shell has 13 neighbours on average, so this keeps the features near unit size.
        for layer in range(1, CONVS[case.stage] + 1):
            tensors[f"conv{layer}.weight"] = draw(channels, 3, 3, 3, channels, fan_in=13 * channels)
        d_outputs.append(draw(len(coords), channels))
    if case.stage in ("attention", "combined"):
        lengths = [case.tokens] if "tokens" in case.params else list(LENGTHS)
        shape = sum(lengths), case.heads, head_dim(case)
        tensors |= {name: draw(*shape) for name in "qkv"}
        d_outputs.append(draw(*shape))
    if case.stage == "block":
        lengths, width = runs_of(len(coords)), case.heads * HEAD_DIM
        tensors |= {f"{name}.bias": draw(channels, fan_in=100) for name in ("conv1", "norm", "proj", "conv2")}
        tensors["norm.weight"] = 1 + draw(channels, fan_in=100)
        tensors["qkv.weight"] = draw(3 * width, channels, fan_in=channels)
        tensors["qkv.bias"] = draw(3 * width, fan_in=100)
        tensors["proj.weight"] = draw(channels, width, fan_in=width)
    if case.stage == "convnext":
        tensors |= {f"{name}.bias": draw(channels, fan_in=100) for name in ("conv1", "norm", "down")}
        tensors["norm.weight"] = 1 + draw(channels, fan_in=100)
        tensors["up.weight"] = draw(4 * channels, channels, fan_in=channels)
        tensors["up.bias"] = draw(4 * channels, fan_in=100)
        tensors["down.weight"] = draw(channels, 4 * channels, fan_in=4 * channels)
    return Inputs(coords, lengths, tensors, d_outputs)


def plain_block(t: Tensors, convs: Convs, attention: Attention) -> torch.Tensor:
    feats = convs(t["feats"], [t["conv1.weight"]], t["conv1.bias"])
    normed = layers.layer_norm(feats, t["norm.weight"], t["norm.bias"], EPS)
    q, k, v = functional.linear(normed, t["qkv.weight"], t["qkv.bias"]).unflatten(1, (3, -1, HEAD_DIM)).unbind(1)
    projected = functional.linear(attention(q, k, v).flatten(1), t["proj.weight"], t["proj.bias"])
    return convs(projected, [t["conv2.weight"]], t["conv2.bias"])


def convnext_block(t: Tensors, convs: Convs, norm: Norm) -> torch.Tensor:
    normed = norm(convs(t["feats"], [t["conv1.weight"]], t["conv1.bias"]), t["norm.weight"], t["norm.bias"], EPS)
    hidden = functional.silu(functional.linear(normed, t["up.weight"], t["up.bias"]))
    return functional.linear(hidden, t["down.weight"], t["down.bias"]) + t["feats"]


def mapped(case: Case, x: Inputs, build: Callable[[torch.Tensor, int], Any]) -> Callable[[], Any]:
    """Build what depends on the coordinates once, or in every call, as the case says."""
    if case.map == "rebuilt":
        return lambda: build(x.coords, case.res)
    cached = build(x.coords, case.res)
    return lambda: cached


def stage_of(
    case: Case,
    x: Inputs,
    convs_on: ConvsOn | None,
    attention_over: AttentionOver | None,
    norm: Norm = layers.layer_norm,
) -> Forward:
    convs = mapped(case, x, convs_on) if convs_on else None
    attention = attention_over(x.lengths, x.coords.device) if attention_over else None
    weights = [f"conv{layer}.weight" for layer in range(1, CONVS[case.stage] + 1)]
    is_block, is_convnext = case.stage == "block", case.stage == "convnext"

    def forward(t: Tensors) -> list[torch.Tensor]:
        if convs and attention and is_block:
            return [plain_block(t, convs(), attention)]
        if convs and is_convnext:
            return [convnext_block(t, convs(), norm)]
        outputs = [convs()(t["feats"], [t[name] for name in weights], None)] if convs else []
        return [*outputs, attention(t["q"], t["k"], t["v"])] if attention else outputs

    return forward


def passes_of(case: Case, forward: Forward, tensors: Tensors, d_outputs: Sequence[torch.Tensor]) -> Call:
    if case.passes == FORWARD:
        return Call(lambda: forward(tensors))
    leaves = list(tensors.values())

    def both_passes() -> list[torch.Tensor]:
        outputs = forward(tensors)
        return [*outputs, *torch.autograd.grad(outputs, leaves, d_outputs)]

    return Call(both_passes)


def leaves_of(case: Case, x: Inputs) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().requires_grad_(case.passes == TRAINING) for name, tensor in x.tensors.items()}


def reference(case: Case, x: Inputs) -> list[torch.Tensor]:
    # MPS has no float64.
    device = torch.device("cpu") if x.coords.is_mps else x.coords.device
    wide = {name: tensor.to(device).double() for name, tensor in x.tensors.items()}
    x = Inputs(x.coords.to(device), x.lengths, wide, [tensor.to(device).double() for tensor in x.d_outputs])
    convs_on = layers.exact_convs if CONVS[case.stage] else None
    forward = stage_of(case, x, convs_on, layers.exact_attention if x.lengths else None)
    return [tensor.detach() for tensor in passes_of(case, forward, leaves_of(case, x), x.d_outputs).function()]


def tolerance(case: Case) -> Tolerance:
    # Flash attention's backward pass rounds the weights and the score gradients, and a block chains many roundings.
    long_chain = case.stage in ("block", "convnext") or (case.passes == TRAINING and "heads" in case.params)
    # Among thousands of keys, a row with one heavy weight is far above the RMS, and errs in proportion.
    bound = 1e-2 if long_chain or "tokens" in case.params else 2e-3
    return Tolerance(rtol=bound, atol_rms=bound, max_relative_l1=2e-3)


def work(case: Case, x: Inputs) -> Work:
    moved = sum(tensor.nbytes for tensor in (*x.tensors.values(), *x.d_outputs))
    products = attended = lookups = 0
    if CONVS[case.stage]:
        pairs = int((layers.neighbor_rows(x.coords, case.res) < len(x.coords)).sum())
        products = 2 * pairs * case.channels**2 * CONVS[case.stage]
        lookups = x.coords.nbytes if case.map == "rebuilt" else 4 * pairs
    if x.lengths:
        attended = 4 * case.heads * head_dim(case) * sum(length**2 for length in x.lengths)
    if case.stage == "block":
        products += 8 * len(x.coords) * case.channels * case.heads * HEAD_DIM
    if case.stage == "convnext":
        products += 16 * len(x.coords) * case.channels**2
    if case.passes == FORWARD:
        return Work(bytes=moved + lookups, flops=products + attended)
    return Work(bytes=2 * moved + lookups, flops=3 * (products + attended))


RES_32: dict[str, Any] = {"res": 32, "channels": 64}
RES_128: dict[str, Any] = {"res": 128, "channels": 128}
TINY: dict[str, Any] = {"res": 8, "channels": 16}
TRELLIS = "TRELLIS.2"

family = Family(
    "decoder block",
    version=1,
    cases=[
        *grid(stage="conv", **RES_32, map="cached", passes=FORWARD, algorithm=ALGORITHMS),
        *grid(stage="conv", **RES_128, map="cached", passes=[FORWARD, TRAINING], algorithm=ALGORITHMS),
        *grid(stage="convs", **RES_32, map="cached", passes=[FORWARD, TRAINING], algorithm=ALGORITHMS),
        *grid(stage="convs", **RES_32, map="rebuilt", passes=FORWARD, algorithm=ALGORITHMS, clock="wall"),
        *grid(stage="attention", heads=8, passes=[FORWARD, TRAINING]),
        *grid(stage=["combined", "block"], **RES_32, heads=8, map="cached", passes=[FORWARD, TRAINING]),
        *grid(stage=["combined", "block"], **RES_32, heads=8, map="rebuilt", passes=FORWARD, clock="wall"),
        Case(model=TRELLIS, stage="conv", res=32, channels=1024, map="cached", passes=FORWARD),
        Case(model=TRELLIS, stage="convnext", res=64, channels=512, map="cached", passes=FORWARD),
        Case(model=TRELLIS, stage="conv", res=128, channels=256, map="cached", passes=FORWARD),
        Case(model=TRELLIS, stage="conv", res=512, channels=64, map="rebuilt", passes=FORWARD, clock="wall"),
        *grid(model=TRELLIS, stage="attention", heads=12, dim=128, tokens=8192, passes=[FORWARD, TRAINING]),
        *grid(stage="convs", **TINY, map="rebuilt", passes=FORWARD, algorithm="masked", clock="wall", small=True),
        *grid(stage="block", **TINY, heads=1, map="cached", passes=[FORWARD, TRAINING], small=True),
    ],
    inputs=inputs,
    reference=reference,
    tolerance=tolerance,
    work=work,
    clock="warm",
    side_by_side=["algorithm"],
)


def our_map(ops: Ops) -> Callable[[torch.Tensor, int], Any]:
    neighbor_map = ops.need("neighbor_map")
    return lambda coords, res: neighbor_map(coords, (res, res, res))


def our_block(ops: Ops, case: Case, x: Inputs) -> Call:
    block = ops.need("DecoderBlock")(case.channels, case.heads, HEAD_DIM).to(x.coords.device, torch.float16)
    block.load_state_dict({name: tensor for name, tensor in x.tensors.items() if name != "feats"})
    block.requires_grad_(case.passes == TRAINING)
    neighbors = mapped(case, x, our_map(ops))
    totals, longest = layers.running_totals(x.lengths, x.coords.device), max(x.lengths)
    tensors = leaves_of(case, x) | dict(block.named_parameters())
    return passes_of(case, lambda t: [block(t["feats"], neighbors(), totals, longest)], tensors, x.d_outputs)


@family.kernel
def kernel(ops: Ops, case: Case, x: Inputs) -> Call:
    if case.stage == "block":
        return our_block(ops, case, x)
    neighbor_map, conv, attend = our_map(ops), ops.need("submanifold_conv3d"), ops.need("varlen_attention")
    algorithm = case.params.get("algorithm", "auto")

    def convs_on(coords: torch.Tensor, res: int) -> Convs:
        neighbors = neighbor_map(coords, res)

        def convs(feats: torch.Tensor, weights: Sequence[torch.Tensor], bias: torch.Tensor | None) -> torch.Tensor:
            for weight in weights:
                feats = conv(feats, neighbors, weight, bias, algorithm=algorithm)
            return feats

        return convs

    def attention_over(lengths: Sequence[int], device: torch.device) -> Attention:
        totals, longest = layers.running_totals(lengths, device), max(lengths)
        return lambda q, k, v: attend(q, k, v, totals, totals, longest, longest)

    norm = ops.need("sparse_layer_norm") if case.stage == "convnext" else layers.layer_norm
    forward = stage_of(case, x, convs_on if CONVS[case.stage] else None, attention_over if x.lengths else None, norm)
    return passes_of(case, forward, leaves_of(case, x), x.d_outputs)


def rival(case: Case, x: Inputs, convs_on: ConvsOn | None, attention_over: AttentionOver | None) -> Call | None:
    """Return None unless the stage is made of exactly these layers, and they run on this device."""
    if (bool(convs_on), bool(attention_over)) != (bool(CONVS[case.stage]), bool(x.lengths)):
        return None
    if attention_over is layers.flash_attention and not x.coords.is_cuda:
        return None
    call = passes_of(case, stage_of(case, x, convs_on, attention_over), leaves_of(case, x), x.d_outputs)
    if case.passes == TRAINING:
        # The rivals round partial gradients, tap by tap or split by split, before they add them up.
        call.tolerance = Tolerance(rtol=2e-2, atol_rms=2e-2, max_relative_l1=5e-3)
    return call


@family.baseline
def gather_matmul(case: Case, x: Inputs) -> Call | None:
    return rival(case, x, layers.gathered_convs, None)


@family.baseline
def dense_conv(case: Case, x: Inputs) -> Call | None:
    # A model's dense grid takes up to 17 GB, and from 8 to 130 times the products that gathering does.
    return None if "model" in case.params else rival(case, x, layers.dense_convs, None)


@family.baseline
def padded_sdpa(case: Case, x: Inputs) -> Call | None:
    return None if "tokens" in case.params else rival(case, x, None, layers.padded_attention)


@family.baseline
def cudnn_sdpa(case: Case, x: Inputs) -> Call | None:
    usable = "tokens" in case.params and x.coords.is_cuda and torch.version.cuda
    return rival(case, x, None, layers.cudnn_attention) if usable else None


@family.baseline
def flash_varlen(case: Case, x: Inputs) -> Call | None:
    return rival(case, x, None, layers.flash_attention)


@family.baseline
def all_padded(case: Case, x: Inputs) -> Call | None:
    return rival(case, x, layers.dense_convs, layers.padded_attention)


@family.baseline
def dense_and_flash(case: Case, x: Inputs) -> Call | None:
    return rival(case, x, layers.dense_convs, layers.flash_attention)


@family.baseline
def gather_and_flash(case: Case, x: Inputs) -> Call | None:
    return rival(case, x, layers.gathered_convs, layers.flash_attention)


@family.peer
def spconv_triton(case: Case, x: Inputs) -> Call | None:
    # Its backward kernels, and the models' widths, would add minutes of autotuning to each new runner.
    if x.lengths or not x.coords.is_cuda or case.small or case.passes == TRAINING or "model" in case.params:
        return None
    return rival(case, x, layers.spconv_convs(case.channels), None)


@family.peer
def flex_gemm(case: Case, x: Inputs) -> Call | None:
    call = rival(case, x, layers.flex_gemm_convs, None) if "model" in case.params and x.coords.is_cuda else None
    if call:
        # Its map's kernels go there whichever stream is current, and would race with the convolution on another.
        call.default_stream = True
    return call


track_time, track_host_time, track_error = family.benchmarks()
