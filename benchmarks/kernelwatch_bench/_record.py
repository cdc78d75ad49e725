"""What measuring one case yields. Plain data, since it crosses from the worker into asv's process."""

from typing import Final, Literal, TypedDict

Role = Literal["kernel", "variant", "baseline", "peer", "floor"]
KERNEL: Final = "kernel"


class Launch(TypedDict, total=False):
    name: str
    count: int
    grid: list[int]
    threads: int
    registers: int
    spills: int
    shared: int
    code: str


class Outcome(TypedDict, total=False):
    """One implementation on one case."""

    status: Literal["measured", "failed", "skipped"]
    reason: str
    error: float
    samples: list[float]
    host_samples: list[float]
    backend: Literal["triton", "pytorch"]
    fingerprint: str
    launch_count: int
    launches: list[Launch]


class Conditions(TypedDict, total=False):
    sm_mhz: int
    memory_mhz: int
    temperature_c: int
    throttled: list[str]
    other_processes: int


class Record(TypedDict, total=False):
    """One round of one case."""

    implementations: dict[str, Outcome]
    clock: str
    bytes: int
    flops: int
    conditions: Conditions
