"""MAgent2's battle with random actions. As a script, prints ns per living agent's step for each interface."""

import json
import time
from collections.abc import Iterator
from itertools import count

import magent2
import numpy as np
from magent2.environments.battle import battle

_SECONDS = 1.5  # for each interface
_MAP_SIZE = 100  # with _TEAM_SIZE, the configuration with the highest throughput
_TEAM_SIZE = 500
_MIN_MAP_SIZE = 16  # gives 12 agents
_EPISODE_TICKS = 1000
_ACTION_COUNT = 21


def _step_native() -> Iterator[int]:
    """Step MAgent2's native API indefinitely, yielding the number of living agents at each tick."""
    # After the map size: minimap mode, and the rewards for a step, a death, an attack and a hit on an opponent.
    world = magent2.GridWorld(battle.get_config(_MAP_SIZE, False, 0, -0.005, -0.1, -0.1, 0.2), map_size=_MAP_SIZE)
    teams = world.get_handles()
    action_ids = np.random.default_rng(0).integers(
        _ACTION_COUNT, size=(_EPISODE_TICKS, len(teams), _TEAM_SIZE), dtype=np.int32
    )
    for tick in count():
        if tick % _EPISODE_TICKS == 0:
            world.reset()
            for team in teams:
                world.add_agents(team, method="random", n=_TEAM_SIZE)
        alive_counts = [world.get_num(team) for team in teams]
        for team, size, tick_actions in zip(teams, alive_counts, action_ids[tick % _EPISODE_TICKS], strict=True):
            world.get_observation(team)
            world.set_action(team, tick_actions[:size])
        world.step()
        for team in teams:
            world.get_reward(team)
        world.clear_dead()
        yield sum(alive_counts)


def _step_pettingzoo() -> Iterator[int]:
    """Step MAgent2's PettingZoo API indefinitely, yielding the number of living agents at each tick."""
    env = battle.parallel_env(map_size=_MIN_MAP_SIZE, max_cycles=_EPISODE_TICKS)
    action_ids = np.random.default_rng(0).integers(_ACTION_COUNT, size=(_EPISODE_TICKS, len(env.possible_agents)))
    actions = [dict(zip(env.possible_agents, row, strict=True)) for row in action_ids.tolist()]
    while True:
        env.reset(seed=0)
        for tick_actions in actions:
            if not (alive_count := len(env.agents)):
                break
            env.step(tick_actions)
            yield alive_count


def _measure_step_ns(ticks: Iterator[int]) -> float:
    """Return ns per agent step, where each item of `ticks` runs one tick and is its agent count."""
    next(ticks)  # setup is not timed
    start_time = time.perf_counter()
    step_count = 0
    while (elapsed := time.perf_counter() - start_time) < _SECONDS:
        step_count += next(ticks)
    return 1e9 * elapsed / step_count


if __name__ == "__main__":
    print(json.dumps({"native": _measure_step_ns(_step_native()), "pettingzoo": _measure_step_ns(_step_pettingzoo())}))
