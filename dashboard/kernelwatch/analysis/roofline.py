"""How near a time comes to what the runner's measured limits allow."""

from typing import Literal, NamedTuple

from ..results import Hardware

Bound = Literal["memory", "compute", "launch"]


class Roof(NamedTuple):
    seconds: float  # The least that a call could take.
    bound: Bound


def roof(bytes_moved: float | None, flops: float | None, hardware: Hardware | None) -> Roof | None:
    """Return the slowest of moving the bytes, doing the FLOPs and making one empty launch."""
    if hardware is None:
        return None
    roofs = []
    if bytes_moved and hardware.bandwidth:
        roofs.append(Roof(bytes_moved / hardware.bandwidth, "memory"))
    if flops and hardware.flop_rate:
        roofs.append(Roof(flops / hardware.flop_rate, "compute"))
    if roofs and hardware.launch_floor:
        roofs.append(Roof(hardware.launch_floor, "launch"))
    return max(roofs, default=None)
