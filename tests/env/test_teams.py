"""Teams in the PettingZoo environment, and radio calls from policy functions."""

import numpy as np
import pytest

import arena
from arena import Settings
from arena.brains.signals import CALL, SIGNAL_NAMES
from arena.world.step import reindex_tanks
from maps import InputError
from tests.extras import requires_pettingzoo
from tests.scenes import IDLE

ALL_SENSORS = ["microphone", "gunsight", "shell_warner", "beacon", "safety", "radio"]
TEAM_SETTINGS = Settings(team_size=2, life=8)
NO_ACTION = np.zeros(10, int)
FIRE = np.eye(10, dtype=int)[6]


@pytest.mark.parametrize(
    "options",
    [{"settings": TEAM_SETTINGS}, {"tanks": 5, "teams": "aabbc", "brains": {0: "hunter"}, "sensors": ALL_SENSORS}],
)
@requires_pettingzoo
def test_teams_pass_pettingzoo_api_and_seed_tests(options):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(arena.env.parallel_env(**options), num_cycles=1200)
    parallel_seed_test(lambda: arena.env.parallel_env(**options), num_cycles=300)


@requires_pettingzoo
def test_observations_with_all_sensors_equal_recorded_signals():
    env = arena.env.parallel_env(
        8, "open", settings=Settings(team_size=4, life=8), sensors=ALL_SENSORS, render_mode="rgb_array"
    )
    rng = np.random.default_rng(1)
    observations = [env.reset(seed=1)[0]["tank_0"]]
    while env.battle.world.tanks["alive"][0] and env.agents:
        actions = {agent: rng.random(10) < [0.9, 0.5, 0, 0, 0.9, 0, 1, 0, 0, 0.1] for agent in env.agents}
        observations.append(env.step(actions)[0]["tank_0"])
    names = env.observation_names("tank_0")
    observations = np.array(observations[:-1])
    assert names == (*SIGNAL_NAMES[32:39], *SIGNAL_NAMES[7:32], *SIGNAL_NAMES[39:44])
    signals = env.battle.frames.signals[: len(observations), 0, None]
    assert np.array_equal(observations, signals >> np.array([SIGNAL_NAMES.index(name) for name in names]) & 1)
    assert observations[:, 32:].any(axis=0).all()


@requires_pettingzoo
def test_friendly_hit_has_no_reward_and_dead_ally_gets_win_reward():
    env = arena.env.parallel_env(3, "open", teams="aab", settings=Settings(life=5))
    env.reset(seed=1)
    tanks = env.battle.world.tanks
    returns = dict.fromkeys(env.agents, 0)
    tanks["x"], tanks["y"], tanks["heading"] = [100, 200, 300], 100, 0
    reindex_tanks(env.battle.world)
    while env.agents:
        assert env.agents == env.possible_agents
        for agent, reward in env.step({"tank_0": FIRE, "tank_1": NO_ACTION, "tank_2": NO_ACTION})[1].items():
            returns[agent] += reward
    assert (tanks["alive"].tolist(), env.teams) == ([1, 0, 0], {"tank_0": 0, "tank_1": 0, "tank_2": 1})
    assert returns == {"tank_0": 2 + 5, "tank_1": -2 + 5, "tank_2": -2}


@pytest.mark.parametrize(
    ("options", "message"), [({"sensors": ["radio"]}, "give teams"), ({"teams": "ab"}, "a label for each")]
)
@requires_pettingzoo
def test_invalid_team_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        arena.env.parallel_env(**options)


@pytest.mark.parametrize(
    ("actions", "calls"), [(CALL, True), ([0] * 9 + [1], True), ([1] * 9, False), (2**32 - 1, False)]
)
def test_policy_function_calls_only_with_call_bit(actions, calls):
    match = arena.battle([lambda _: actions, IDLE, IDLE], record=True, settings=Settings(life=1), teams="aab")
    assert bool((match.frames.signals[:, 1] >> SIGNAL_NAMES.index("callLeft") & 3).any()) == calls
