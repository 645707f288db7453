from concurrent.futures import ThreadPoolExecutor

from cubeplan.portal.cooldown import Cooldown


def time_of_turn_s(cooldown, clock):
    with cooldown.turn(print, "waiting"):
        return clock.now_s


def test_simultaneous_callers_take_turns(portal, tmp_path):
    cooldown, start_s = Cooldown(tmp_path / "new/poll", 60), portal.clock.now_s
    with ThreadPoolExecutor(4) as pool:
        turns_s = pool.map(time_of_turn_s, [cooldown] * 4, [portal.clock] * 4)
    assert sorted(turn_s - start_s for turn_s in turns_s) == [0, 60, 120, 180]


def test_a_clock_that_was_set_back_costs_one_pause_at_most(portal, tmp_path):
    cooldown, start_s = Cooldown(tmp_path / "poll", 60), portal.clock.now_s
    cooldown.begin()
    portal.clock.now_s -= 3600
    assert time_of_turn_s(cooldown, portal.clock) == start_s - 3600 + 60
