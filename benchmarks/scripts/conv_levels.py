"""Time the convolution beside FlexGEMM at the five levels of TRELLIS.2's decoder. FlexGEMM must be installed.

python benchmarks/scripts/conv_levels.py

It prints µs a call, and fails if the two results differ. FlexGEMM waits for the card while it builds a map, so no graph
can hold that. A new map is timed with the calls queued behind a spin of the card, and again by the wall clock.
"""

import argparse
import statistics
from collections.abc import Callable

import torch
from flex_gemm.ops.spconv import sparse_submanifold_conv3d as theirs

from kernelwatch_bench._measure.timer import GraphTimer, QueuedTimer, Timer, WallTimer, alternate, capturable_stream
from kernelwatch_ops import sparse_submanifold_conv3d as ours
from suite._decoder_block_layers import shell

CHANNELS_AT = {32: 1024, 64: 512, 128: 256, 256: 128, 512: 64}


def race(title: str, timers: list[Timer]) -> None:
    samples = alternate(dict(zip(("ours", "FlexGEMM"), timers, strict=True)))
    own, other = (statistics.median(seconds) * 1e6 for seconds in samples.values())
    print(f"  {title:20} ours {own:7.1f}  FlexGEMM {other:7.1f}  {other / own:.2f}×")


def level(res: int, channels: int, device: torch.device) -> None:
    coords = shell(res, device)
    feats = torch.randn(len(coords), channels, dtype=torch.float16, device=device)
    weight = torch.randn(channels, 3, 3, 3, channels, device=device).mul((13 * channels) ** -0.5).half()
    shape = torch.Size([1, channels, res, res, res])

    def call(convolve: Callable[..., tuple[torch.Tensor, object]], cache: object = None) -> Callable[[], object]:
        return lambda: convolve(feats, coords, shape, weight, None, cache)

    (own, own_map), (other, other_map) = (convolve(feats, coords, shape, weight) for convolve in (ours, theirs))
    torch.testing.assert_close(own, other, rtol=2e-3, atol=2e-3)
    print(f"Resolution {res}: {len(coords):,} voxels of {channels} channels")
    with capturable_stream(device):
        race("cached map", [GraphTimer(call(ours, own_map), [()]), GraphTimer(call(theirs, other_map), [()])])
    race("new map, queued", [QueuedTimer(call(convolve), [()], None) for convolve in (ours, theirs)])
    race("new map, wall clock", [WallTimer(call(convolve), (), device) for convolve in (ours, theirs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for res, channels in CHANNELS_AT.items():
        level(res, channels, torch.device("cuda"))


if __name__ == "__main__":
    main()
