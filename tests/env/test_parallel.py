"""The PettingZoo environment."""

import numpy as np
import pytest

import arena
from arena.brains import SCRIPTED_BASELINES
from arena.brains.signals import SIGNAL_NAMES
from arena.world.constants import LIFE_PER_SECOND
from classifier import RuleSet
from maps import InputError
from tests.brains.test_bit_remap import GUNSIGHT_BRAIN, SOLO_SIGNAL_NAMES, UNUSED_ACTIONS, make_full_brain
from tests.extras import requires_pettingzoo
from tests.scenes import IDLE, replace_radar

pytestmark = requires_pettingzoo

BITS = 1 << np.arange(32)
SENSORS = ["microphone", "gunsight", "shell_warner"]


@pytest.mark.parametrize("options", [{}, {"tanks": 3, "brains": {0: "hunter", 2: "ranger"}}, {"sensors": SENSORS}])
def test_passes_pettingzoo_api_and_seed_tests(options):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(arena.env.parallel_env(**options), num_cycles=1200)
    parallel_seed_test(lambda: arena.env.parallel_env(**options), num_cycles=300)


@pytest.mark.parametrize(
    "players",
    [
        SCRIPTED_BASELINES,
        [
            GUNSIGHT_BRAIN,
            "hunter",
            make_full_brain(UNUSED_ACTIONS),
            make_full_brain(UNUSED_ACTIONS, "latched"),
            "spinner",
        ],
    ],
    ids=["bots", "remapped"],
)
def test_rule_brains_behave_as_in_battle(players):
    brains = [arena.load_brain(player) for player in players]
    expected = arena.battle(brains, seed=7, record=True)
    env = arena.env.parallel_env(5, brains={1: brains[1]}, bodies=dict(enumerate(brains)))
    rules = {f"tank_{index}": RuleSet(brain.genes) for index, brain in enumerate(brains)}
    observations, _ = env.reset(seed=7)
    returns = dict.fromkeys(env.agents, 0)
    while env.agents:
        assert all(env.observation_space(agent).contains(observed) for agent, observed in observations.items())
        actions = {agent: rules[agent].apply([observations[agent].astype(int) @ BITS])[0] for agent in env.agents}
        observations, rewards, *_ = env.step({agent: (bits & BITS[:9]) != 0 for agent, bits in actions.items()})
        returns |= {agent: returns[agent] + reward for agent, reward in rewards.items()}
    agent_indices = [0, 2, 3, 4]
    assert np.array_equal(env.battle.stats[agent_indices], expected.stats[agent_indices])
    expected_returns = expected.stats["hits"] - expected.stats["wounds"] + 5 * (expected.places == 1)
    assert list(returns.values()) == expected_returns[agent_indices].tolist()


def test_time_limit_truncates_and_death_terminates():
    for changes, expected_flags in ({"time_limit": 1}, [False, True]), ({"life": 1}, [True, False]):
        env = arena.env.parallel_env(3, settings=arena.Settings(**changes))
        env.reset(seed=0)
        steps = [env.step(dict.fromkeys(env.agents, np.zeros(9, np.int8))) for _ in range(30)]
        assert ([flags["tank_0"] for flags in steps[-1][2:4]], env.agents) == (expected_flags, [])


@pytest.mark.parametrize("mode", ["rgb_array", "human"])
def test_render_returns_changing_frames_only_in_rgb_array_mode(mode):
    env = arena.env.parallel_env(2, render_mode=mode)
    env.reset(seed=1)
    before = env.render()
    for _ in range(4):
        env.step(dict.fromkeys(env.agents, np.array([1, 1, 0, 0, 0, 0, 1, 0, 0])))
    after = env.render()
    env.close()
    if mode == "human":
        assert before is after is None
    else:
        assert (after.shape, after.dtype, (after != before).any()) == ((600, 800, 3), np.uint8, True)


@pytest.mark.parametrize("actions", [{"tank_0": [0] * 9}, {"tank_0": [0] * 8, "tank_1": [0] * 10}, None])
def test_malformed_actions_are_rejected(actions):
    env = arena.env.parallel_env(2)
    env.reset()
    with pytest.raises(InputError, match="give 9 bits"):
        env.step(actions)


def collect_observations(env, ticks=300):
    """Return the first agent's observation on each of `ticks` ticks, while it circles and fires."""
    observed = [env.reset(seed=3)[0]["tank_0"]]
    for _ in range(ticks):
        observed.append(env.step({"tank_0": [1, 0, 0, 0, 1, 0, 1, 1, 0]})[0]["tank_0"])
    return np.array(observed)


@pytest.mark.parametrize("sensors", [None, SENSORS, ["gunsight"], "shell_warner"])
def test_sensors_fill_lowest_bits_and_change_no_others(sensors):
    options = {"tanks": 5, "map": "open", "brains": dict(enumerate(["spinner", "hunter", "sentry", "patrol"], 1))}
    env = arena.env.parallel_env(**options, sensors=sensors)
    reference_env = arena.env.parallel_env(**options, render_mode="rgb_array")
    observed = collect_observations(env)
    reference = collect_observations(reference_env)
    signals = reference_env.battle.frames.signals[:, 0]
    names = env.observation_names("tank_0")
    assert np.array_equal(env.battle.stats, reference_env.battle.stats)
    assert np.array_equal(observed[:, 7:], reference[:, 7:])
    assert names[7:] == SIGNAL_NAMES[7:32]
    for bit, sensor in enumerate(np.repeat(SENSORS, [2, 3, 2])):
        is_attached = sensor in (sensors or ())
        assert (names[bit], observed[:, bit].any()) == (SIGNAL_NAMES[bit + 32 * is_attached], is_attached)
        assert np.array_equal(observed[:, bit], (signals >> (32 + bit)) & is_attached)


def test_sensor_cost_applies_only_to_agents():
    def measure_life(sensors):
        env = arena.env.parallel_env(2, brains={1: "sentry"}, settings=arena.Settings(economy="taxed"), sensors=sensors)
        collect_observations(env, 30)
        return env.battle.stats["life"] / LIFE_PER_SECOND

    assert measure_life([]) - measure_life(SENSORS) == pytest.approx([0.02 + 0.05 + 0.03, 0])


def test_body_sets_observation_names_unless_sensors_are_given():
    body = replace_radar(make_full_brain(UNUSED_ACTIONS, "latched"), 30, 300)
    names = arena.env.parallel_env(2, bodies={0: body}).observation_names("tank_0")
    assert (names[2], set(names)) == ("heardLeft", set(SOLO_SIGNAL_NAMES) - set(UNUSED_ACTIONS))
    env = arena.env.parallel_env(2, brains={1: IDLE}, bodies={0: body}, sensors=["microphone"], render_mode="rgb_array")
    assert not collect_observations(env, 10)[:, 2:7].any()
    assert env.observation_names("tank_0") == (*SIGNAL_NAMES[32:34], *SIGNAL_NAMES[2:32])
    assert env.battle.to_replay().cones[0].tolist() == [[30, 300]] * 2
    with pytest.raises(InputError, match="possible_agents, got 'tank_1'"):
        env.observation_names("tank_1")


@pytest.mark.parametrize(
    ("sensor", "changes", "message"),
    [
        ("microfone", {}, "did you mean 'microphone'"),
        ("microphone", {"microphone": False}, "set microphone=True"),
        ("gunsight", {"radar": "chassis"}, "give the turret a radar"),
    ],
)
def test_unknown_or_disabled_sensor_is_rejected(sensor, changes, message):
    with pytest.raises(InputError, match=message):
        arena.env.parallel_env(settings=arena.Settings(**changes), sensors=[sensor])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tanks": 0}, "tanks must be from 1 to .*, got 0"),
        ({"tanks": 2, "bodies": {2: "hunter"}}, r"from 0 to 1, got \{2}"),
        ({"tanks": 1, "brains": {0: "hunter"}}, "at least one tank to an agent"),
    ],
)
def test_invalid_player_layout_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        arena.env.parallel_env(**options)
