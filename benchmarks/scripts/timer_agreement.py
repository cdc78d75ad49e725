"""Set our graph timer beside triton.testing.do_bench_cudagraph, on the kernels of the suite with warm inputs.

python benchmarks/scripts/timer_agreement.py norm_rope sage_attention
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from triton.testing import do_bench_cudagraph

from kernelwatch_bench import Ops, _timer
from kernelwatch_bench._record import KERNEL
from kernelwatch_bench._settings import package_path
from kernelwatch_bench._suite import load_family


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="take only every n-th case")
    options = parser.parse_args()
    ops, device, gaps = Ops(package_path().resolve()), torch.device("cuda"), []
    for name in options.families:
        family = load_family(Path("benchmarks/suite").resolve(), name)
        assert family
        for case in [case for case in family._cases.values() if case.clock != "wall"][:: options.every]:
            with _timer.capturable_stream(device):
                call = family._implementations[KERNEL].prepare(ops, case, family._inputs(case, device))
                assert call
                call.function(*call.rotated)
                ours = _timer.median_seconds(_timer.GraphTimer(call.function, [call.rotated]))
                theirs = 1e-3 * do_bench_cudagraph(partial(call.function, *call.rotated), return_mode="median")
            gaps.append(abs(ours / theirs - 1))
            print(f"{ours * 1e6:9.2f} µs {theirs * 1e6:9.2f} µs {ours / theirs - 1:+6.1%}  {name} {case.name}")
    print(f"{sum(gap <= 0.05 for gap in gaps)} of {len(gaps)} agree within 5%; the widest gap is {max(gaps):.1%}")


if __name__ == "__main__":
    main()
