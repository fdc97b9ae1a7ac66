"""Who goes first, on a clock that only the test moves."""

from contextvars import Context

import anyio
import pytest

from threadfork import limits, precedence
from threadfork.providers.turnstile import Turnstile


class Clock:
    def __init__(self):
        self.now = 1000.0
        self.slept = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.slept += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(precedence, "time", clock := Clock())
    monkeypatch.setattr(precedence, "_claims", {})
    monkeypatch.setattr(precedence, "_last_claimed", 0.0)
    return clock


def pauses(clock, steps):
    """Of long work whose every step takes more than a slice."""
    slept = []
    for _ in precedence.giving_way(range(steps + 1)):
        slept.append(clock.slept)
        clock.now, clock.slept = clock.now + limits.WORK_SLICE_SECONDS * 1.01, 0
    return slept[1:]


def test_long_work_pauses_for_a_young_request_but_is_never_starved(clock):
    assert pauses(clock, 2) == [0, 0]
    with precedence.claimed():
        first, *middle, last = Context().run(pauses, clock, 5)

    assert first == pytest.approx(limits.WORK_PAUSE_SECONDS, abs=2 * limits.WORK_NAP_SECONDS)
    assert (first + sum(middle) < limits.PRECEDENCE_SECONDS, last) == (True, 0)


def test_long_work_waits_neither_for_its_own_request_nor_for_one_that_failed(clock):
    with pytest.raises(ZeroDivisionError), precedence.claimed():
        _ = 1 / 0
    with precedence.claimed():
        assert pauses(clock, 2) == [0, 0]


def test_each_request_puts_off_the_lull(clock):
    waits = precedence.until_lull()
    for _ in range(2):
        with precedence.claimed():
            clock.sleep(limits.LULL_SECONDS / 2)
        assert next(waits) == pytest.approx(limits.LULL_SECONDS / 2)
    clock.sleep(limits.LULL_SECONDS)
    assert list(waits) == []


@pytest.mark.anyio
async def test_a_crowd_passes_in_order_with_a_round_of_the_loop_between_any_two(clock):
    turnstile, seen = Turnstile(), []

    async def member(number):
        await turnstile.passing()
        seen.append(number)

    async with anyio.create_task_group() as tasks:
        for number in range(5):
            tasks.start_soon(member, number)
        while 4 not in seen:
            seen.append("bystander")
            await anyio.lowlevel.checkpoint()

    places = [seen.index(number) for number in range(5)]
    assert all(places[number] + 1 < places[number + 1] for number in range(4))
