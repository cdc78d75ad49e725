"""What a call costs the host, on a made-up clock."""

from types import SimpleNamespace

import pytest
import torch

from kernelwatch_bench._measure import timer


class Host:
    """Its calls take these times after each wait for the card, and the last of them from then on."""

    def __init__(self, monkeypatch, seconds):
        self._seconds, self._since_wait, self.now, self.log = seconds, 0, 0, []
        monkeypatch.setattr(timer, "time", SimpleNamespace(perf_counter=lambda: self.now))
        monkeypatch.setattr(torch.cuda, "synchronize", lambda: setattr(self, "_since_wait", 0))

    def call(self):
        self.now += self._seconds[min(self._since_wait, len(self._seconds) - 1)]
        self._since_wait += 1
        self.log.append("call")

    def reset(self):
        self.now += 1000
        self.log.append("reset")


@pytest.mark.parametrize("device_seconds", [2e-6, 170e-6, 5e-3])
@pytest.mark.parametrize("calls", [(500, 100, 70, 60, 40), (40, 40, 5000)], ids=["slow to wake", "full queue"])
def test_neither_waking_nor_a_full_queue_counts_as_the_calls_cost(monkeypatch, calls, device_seconds):
    assert set(timer.host_seconds(Host(monkeypatch, calls).call, (), device_seconds)) == {40}


def test_each_call_follows_a_reset_that_is_not_timed(monkeypatch):
    host = Host(monkeypatch, (500, 40))
    assert set(timer.host_seconds(host.call, (), 2e-6, host.reset)) == {40}
    assert host.log == ["reset", "call"] * host.log.count("call")
