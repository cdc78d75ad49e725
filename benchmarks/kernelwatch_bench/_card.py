"""The state that an NVIDIA card is in, as far as its driver tells."""

import time
from functools import cache
from typing import Any

import torch

from ._record import Conditions

# NVML's clock event reasons. An idle card and application clocks are no throttling.
_THROTTLES = {"power": 0x4 | 0x80, "hardware": 0x8, "sync boost": 0x10, "thermal": 0x20 | 0x40}
# The flag for power outlasts the slowdown, during which the clock stays one step short of its highest.
_FULL_CLOCK = 0.99
_REST_SECONDS = 2.0
_POLL_SECONDS = 0.005


def driver_version(device: torch.device) -> str:
    return str(_nvml(device)[0].nvmlSystemGetDriverVersion())


def conditions(device: torch.device) -> Conditions:
    if not _has_nvml(device):
        return {}
    nvml, card = _nvml(device)
    try:
        reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
        return {
            "sm_mhz": nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_SM),
            "memory_mhz": nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_MEM),
            "temperature_c": nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU),
            "throttled": [name for name, bits in _THROTTLES.items() if reasons & bits],
            # Process ids cannot be matched from inside a container, so one of them is taken to be ours.
            "other_processes": max(len(nvml.nvmlDeviceGetComputeRunningProcesses(card)) - 1, 0),
        }
    except nvml.NVMLError:
        # Virtual and partitioned cards refuse these questions.
        return {}


class Rest:
    """Call it to wait until the card has recovered from its power limit. It says whether it waited.

    How far a card slows under sustained load depends on its silicon, its heat and what ran before, and so does not
    repeat. Each instance waits two seconds at most in all, since some cards are always held back.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._polls_left = round(_REST_SECONDS / _POLL_SECONDS)

    def __call__(self) -> bool:
        before = self._polls_left
        while self._polls_left and is_short_of_power(self._device):
            time.sleep(_POLL_SECONDS)
            self._polls_left -= 1
        return self._polls_left < before


def is_short_of_power(device: torch.device) -> bool:
    if not _has_nvml(device):
        return False
    nvml, card = _nvml(device)
    try:
        if not nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card) & _THROTTLES["power"]:
            return False
        highest = nvml.nvmlDeviceGetMaxClockInfo(card, nvml.NVML_CLOCK_SM)
        return bool(nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_SM) < _FULL_CLOCK * highest)
    except nvml.NVMLError:
        return False


def _has_nvml(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip


@cache
def _nvml(device: torch.device) -> tuple[Any, Any]:
    import pynvml

    pynvml.nvmlInit()
    # NVML numbers cards otherwise than CUDA does, and PyTorch knows how.
    return pynvml, torch.cuda._get_pynvml_handler(device)
