"""The vector environment, with the PettingZoo one and `arena.battle` as references."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import arena
from arena import Settings
from arena.env import vector_env
from maps import InputError
from tests.brains.test_bit_remap import GUNSIGHT_BRAIN
from tests.extras import requires_pettingzoo

SHORT_SETTINGS = Settings(life=3)


def sample_actions(rng, env):
    return rng.integers(2, size=env.action_space.shape)


@pytest.mark.parametrize(
    ("opponents", "options"),
    [
        (["hunter"], {"settings": Settings(life=3, tracker=True)}),
        (["hunter"], {"settings": Settings(time_limit=2), "repeat": 7, "sensors": ["gunsight", "shell_warner"]}),
        (["hunter", "spinner", "ranger"], {"settings": Settings(life=8), "repeat": 3}),
        (["ranger", "sentry"], {"settings": Settings(life=8, team_size=2), "repeat": 3, "sensors": ["radio"]}),
    ],
    ids=["duel", "truncated", "melee", "teams"],
)
@requires_pettingzoo
def test_each_arena_equals_parallel_env_across_episodes(opponents, options):
    team_size = options["settings"].team_size
    rng = np.random.default_rng(0)
    seeds = [5, 6, 7]
    env = vector_env(3 * team_size, opponents, **options)
    players = [None, *opponents] * team_size
    brains = {index: brain for index, brain in enumerate(players) if brain}
    references = [arena.env.parallel_env(len(players), brains=brains, **options) for _ in seeds]
    observed = [list(reference.reset(seed)[0].values()) for reference, seed in zip(references, seeds, strict=True)]
    assert np.array_equal(env.reset(seed=5)[0], np.concatenate(observed))
    episode_count = 0
    while episode_count < 5:
        actions = sample_actions(rng, env)
        seeds = env._batch.seeds.tolist()
        expected = []
        for reference, rows, seed in zip(references, np.split(actions, 3), seeds, strict=True):
            if reference.agents:
                expected.append(
                    [
                        list(by_agent.values())
                        for by_agent in reference.step(dict(zip(reference.agents, rows, strict=True)))[:4]
                    ]
                )
            else:
                expected.append([list(reference.reset(seed)[0].values()), *[[0] * team_size] * 3])
                episode_count += 1
        for actual, parts in zip(env.step(actions), zip(*expected, strict=True), strict=False):
            assert np.array_equal(actual, np.concatenate(parts))
    assert np.array_equal(env.state(), np.repeat([reference.state() for reference in references], team_size, axis=0))


def make_gunner(names):
    """Return a policy function that depends on `leadAhead`, whichever column of `names` holds it."""
    lead = names.index("leadAhead")
    return lambda observed: [
        1,
        not observed[11],
        0,
        0,
        not observed[lead],
        0,
        observed[lead] or observed[31],
        observed[31],
        0,
    ]


@pytest.mark.parametrize(
    "options", [{"sensors": ["gunsight", "microphone"], "repeat": 4}, {"body": GUNSIGHT_BRAIN}], ids=["sensors", "body"]
)
def test_policy_behaves_in_battle_as_in_env(options):
    settings = Settings(life=8)
    rewards = []
    ended = False
    env = vector_env(1, "spinner", "open", settings, **options)
    act = make_gunner(env.observation_names())
    observed, _ = env.reset(seed=4)
    while not ended:
        observed, reward, ended, _, _ = env.step([act(observed[0])])
        rewards.append(reward[0])
    match = arena.battle([env.policy(act), "spinner"], "open", 4, settings=settings)
    assert np.array_equal(match.stats, env._batch.first_world.stats)
    assert match.stats["shots"][0] > 0
    assert sum(rewards) == match.stats["hits"][0] - match.stats["wounds"][0] + 5 * (match.places[1] == 2)
    assert len(arena.duel(env.policy(act), "spinner", 2, settings=Settings(life=1)).stats) == 2


def test_same_step_and_next_step_resets_give_same_observations():
    def collect_observations(mode):
        env = vector_env(4, map="open", settings=SHORT_SETTINGS, repeat=8, autoreset_mode=mode)
        observed = [[row.tolist()] for row in env.reset(seed=1)[0]]
        partial_end_steps = set()
        for step in range(80):
            observations, _, terminated, _, infos = env.step(np.tile([1, 0, 0, 0, 1, 0, 1, 0, 0], (4, 1)))
            partial_end_steps |= {step} if 0 < terminated.sum() < 4 else set()
            for index in np.flatnonzero(infos.get("_final_obs", [])):
                observed[index].append(infos["final_obs"][index].tolist())
            for index in range(4):
                observed[index].append(observations[index].tolist())
        assert partial_end_steps  # some arenas ended while others continued
        return [rows[:81] for rows in observed]

    assert collect_observations("SameStep") == collect_observations(AutoresetMode.NEXT_STEP)


def test_outputs_stay_in_spaces_under_gymnasium_wrapper():
    env = RecordEpisodeStatistics(vector_env(num_envs=8, opponents=["hunter"], repeat=1000))
    assert isinstance(env.unwrapped, VectorEnv)
    assert env.reset(seed=0)[0] in env.observation_space
    observations, rewards, terminated, _, infos = env.step(env.action_space.sample() * 0)
    assert observations in env.observation_space
    assert all(row in env.unwrapped.single_state_space for row in env.unwrapped.state())
    assert terminated.any()
    assert np.array_equal(infos["episode"]["r"], rewards * terminated)


def test_seed_determines_distinct_later_resets():
    def collect_reset_states(seed):
        env = vector_env(2)
        return [
            row.tobytes() for reset_seed in (seed, None, None) for row in (env.reset(seed=reset_seed) and env.state())
        ]

    assert collect_reset_states(np.int64(3)) == collect_reset_states([3, 4])
    assert len({*collect_reset_states(3), *collect_reset_states(None), *collect_reset_states(None)}) == 18


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_envs": 0}, "multiple of team_size=1, got 0"),
        ({"num_envs": 2.0}, "num_envs"),
        ({"num_envs": 10**9}, "fit in 4 GB"),
        ({"num_envs": 4, "settings": Settings(team_size=3)}, "multiple of team_size=3, got 4"),
        ({"opponents": []}, "at least one"),
        ({"opponents": ["huntr"]}, "hunter"),
        ({"opponents": None}, "not a brain"),
        ({"repeat": 0}, "repeat"),
        ({"settings": "teams"}, "not a Settings"),
        ({"autoreset_mode": AutoresetMode.DISABLED}, "SameStep"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        vector_env(**options)


def test_invalid_reset_and_step_calls_are_rejected():
    env = vector_env(2)
    with pytest.raises(InputError, match="call reset"):
        env.step(np.zeros((2, 9)))
    for arguments in {"seed": [1]}, {"seed": 0.5}, {"options": {"reset_mask": np.ones(2, bool)}}:
        with pytest.raises(InputError, match=next(iter(arguments))):
            env.reset(**arguments)
    env.reset()
    for actions in np.zeros(9), np.zeros((2, 10)), None, [["a"] * 9] * 2:
        with pytest.raises(InputError, match=r"shape \(2, 9\)"):
            env.step(actions)


def test_vector_env_runs_without_pettingzoo():
    script = (
        "import sys; sys.modules['pettingzoo'] = None; import arena; env = arena.env.vector_env(2); env.reset(seed=0);"
        "print(env.step(env.action_space.sample())[0].shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(2, 32)\n"
