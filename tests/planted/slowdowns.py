"""Edits that slow a kernel, each with the launch and the mechanism that its cause must name."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Slowdown(NamedTuple):
    old: str
    new: str
    launch: str
    mechanism: str
    """A regular expression."""
    file: str = "kernels.py"


_STEP = "        value = 0.5 * value + target\n"
SLOWDOWNS = {
    "narrower_loads": Slowdown(
        "do_not_specialize=[]",
        'do_not_specialize=["stride"]',
        "_row_sums",
        r"128-bit loads 4 to 0, 16-bit loads 0 to 32",
    ),
    "lost_hint": Slowdown(
        ', eviction_policy="evict_first"', "", "_weigh", r"loads with the evict-first cache hint 4 to 0"
    ),
    "spills": Slowdown("maxnreg=168", "maxnreg=64", "_centre", r"\d+ spills"),
    "lower_occupancy": Slowdown(
        "_double[(2048,)]", "_double[(128,)]", "_double", r"occupancy 100% to 6\.2%, limited by the grid"
    ),
    "lost_tensor_cores": Slowdown('"tf32"', '"ieee"', "_product", r"tensor-core operations \d+ to 0"),
    "added_barrier": Slowdown(_STEP, f"{_STEP}        tl.debug_barrier()\n", "_settle", r"barriers 0 to \d+"),
    "fewer_stages": Slowdown("num_stages=4", "num_stages=1", "_product", r"pipeline stages 4 to 1"),
    "one_of_three": Slowdown(
        "-tl.load(x + places))",
        "-tl.load(x + places).to(tl.float64))",
        "_decay",
        r"double-precision operations 0 to \d+",
    ),
    "cuda_kernel": Slowdown(
        "reinterpret_cast<float4*>(out)[place] = {3 * v.x, 3 * v.y, 3 * v.z, 3 * v.w};",
        "v = {3 * v.x, 3 * v.y, 3 * v.z, 3 * v.w};"
        "for (int i = 0; i < 16; i++) ((volatile char*)out)[16 * place + i] = ((char*)&v)[i];",
        "triple",
        r"128-bit stores 1 to 0, 8-bit stores 0 to 16",
        "triple.cu",
    ),
}


def write_package(folder, *, slowed):
    sources = {name: (HERE / name).read_text() for name in ("kernels.py", "triple.cu")}
    for slowdown in SLOWDOWNS.values() if slowed else ():
        assert sources[slowdown.file].count(slowdown.old) == 1, slowdown.old
        sources[slowdown.file] = sources[slowdown.file].replace(slowdown.old, slowdown.new)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "__init__.py").write_text(sources["kernels.py"])
    (folder / "triple.cu").write_text(sources["triple.cu"])
