"""Who is timed, and when."""

import pickle
from itertools import count

import pytest
import torch
from torch._inductor.runtime.autotune_cache import AutotuneCache

from kernelwatch_bench import _card, _serve
from kernelwatch_bench._rounds import left_out
from kernelwatch_bench._timer import alternate


class Counting:
    def __init__(self):
        self._turns = count(1)

    def turn(self):
        return [next(self._turns)]


def test_timers_take_turns_in_both_directions():
    order = []
    alternate({"a": Counting(), "b": Counting()}, order.append)
    assert "".join(order) == "abbaabba"


def test_a_turn_that_slowed_the_card_is_taken_once_more():
    slowed = iter([False, False, True, True, False, False])
    assert alternate({"a": Counting()}, rest=lambda: next(slowed)) == {"a": [1, 3, 4, 5]}


def test_a_card_that_never_recovers_is_waited_for_once(monkeypatch):
    slept = []
    monkeypatch.setattr(_card, "is_short_of_power", lambda _: True)
    monkeypatch.setattr(_card.time, "sleep", slept.append)
    rest = _card.Rest(torch.device("cpu"))
    assert [rest(), rest()] == [True, False]
    assert sum(slept) == pytest.approx(2)


def line_of(clock):
    times = {
        "kernel": 1,
        "variant:split": 2,
        "baseline:fast": 10,
        "baseline:close": 10.5,
        "baseline:slow": 12,
        "peer:other": 50,
        "floor:copy": 1,
    }
    outcomes = {label: {"status": "measured", "rounds": [time]} for label, time in times.items()}
    return {"clock": clock, "implementations": {**outcomes, "baseline:wrong": {"status": "failed"}}}


def test_later_rounds_on_a_card_keep_to_what_speedups_are_taken_from():
    dropped = left_out(line_of("cold"), first_round=False)
    assert set(dropped) == {"baseline:wrong", "variant:split", "baseline:slow", "floor:copy"}


@pytest.mark.parametrize(("clock", "first_round"), [("wall", False), ("cold", True)])
def test_a_first_round_and_the_wall_clock_drop_only_what_failed(clock, first_round):
    assert left_out(line_of(clock), first_round=first_round) == ["baseline:wrong"]


def test_what_a_rehearsal_leaves_in_inductors_cache_opens_elsewhere(monkeypatch):
    with monkeypatch.context() as rehearsal:
        rehearsal.setattr(AutotuneCache, "save", AutotuneCache.save)
        rehearsal.setattr(_serve, "measure_case", lambda *_: pickle.dumps(AutotuneCache("configs").save))
        cached = _serve._rehearse(None, None)
    assert pickle.loads(cached).__func__ is AutotuneCache.save
