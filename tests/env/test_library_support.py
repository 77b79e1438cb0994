"""Features that training libraries require: copying, standard spaces and a global state."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete

import arena
from arena.env import vector_env
from arena.world.constants import RADIANS_PER_STEP
from maps import InputError
from tests.extras import requires_pettingzoo

CHARGE = np.array([1, 1, 0, 0, 1, 0, 1, 1, 0])
NO_ACTION = np.zeros(9, int)
each_copy_function = pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
each_env_factory = pytest.mark.parametrize(
    "make_env",
    [
        pytest.param(lambda: arena.env.parallel_env(3, brains={1: "hunter"}), marks=requires_pettingzoo),
        lambda: vector_env(2),
    ],
    ids=["parallel", "vector"],
)


def run_steps(env, action, steps=30):
    for _ in range(steps):
        env.step(dict.fromkeys(env.agents, action) if hasattr(env, "agents") else [action] * env.num_envs)
    return env.state().tobytes()


def get_reset_state(env):
    env.reset()
    return env.state().tobytes()


@each_copy_function
@each_env_factory
def test_copy_resumes_from_same_state_and_is_independent(make_env, copy_env):
    env = make_env()
    env.reset(seed=1)
    before = run_steps(env, CHARGE)
    same, other = copy_env(env), copy_env(copy_env(env))
    charged, rested = run_steps(same, CHARGE), run_steps(other, NO_ACTION)
    assert env.state().tobytes() == before
    assert run_steps(env, CHARGE) == charged != rested
    assert get_reset_state(env) == get_reset_state(same) == get_reset_state(other)


@each_copy_function
@each_env_factory
def test_unseeded_copies_get_different_seeds(make_env, copy_env):
    env = make_env()
    unstarted_copies = [copy_env(env) for _ in range(2)]
    env.reset()
    assert len({get_reset_state(instance) for instance in (*unstarted_copies, copy_env(env), copy_env(env), env)}) == 5


@each_copy_function
@requires_pettingzoo
def test_copy_preserves_rendering_and_dead_agents(copy_env):
    env = arena.env.parallel_env(
        4, brains={3: "hunter"}, settings=arena.Settings(life=8), render_mode="rgb_array", repeat=5
    )
    env.reset(seed=1)
    while len(env.agents) == 3:
        run_steps(env, CHARGE, 1)
    frame = env.render()
    env_copy = copy_env(env)
    assert 0 < len(env_copy.agents) == len(env.agents)
    assert np.array_equal(env_copy.render(), frame)
    assert run_steps(env_copy, CHARGE) == run_steps(env, CHARGE)


@requires_pettingzoo
def test_parallel_env_has_box_and_multidiscrete_spaces():
    env = arena.env.parallel_env(2)
    assert env.observation_space("tank_0") == Box(0, 1, (32,), np.float32)
    assert env.action_space("tank_0") == MultiDiscrete([2] * 9)


def test_vector_env_has_box_and_multidiscrete_spaces():
    env = vector_env(1)
    assert env.single_observation_space == Box(0, 1, (32,), np.float32)
    assert env.single_action_space == MultiDiscrete([2] * 9)


@requires_pettingzoo
def test_step_after_end_returns_empty_dicts_for_supersuit():
    env = arena.env.parallel_env(2, repeat=1000, settings=arena.Settings(life=1))
    env.reset()
    run_steps(env, NO_ACTION, 1)
    assert env.step({}) == ({}, {}, {}, {}, {})


@requires_pettingzoo
def test_state_describes_every_tank():
    from pettingzoo.test.state_test import test_parallel_env as check_state

    env = arena.env.parallel_env(3, "open", {1: "hunter"}, settings=arena.Settings(life=8), render_mode="rgb_array")
    with pytest.raises(InputError, match="call reset"):
        env.state()
    check_state(env)
    env.reset(seed=1)
    run_steps(env, CHARGE, 13)
    rows = env.state().reshape(3, 9)
    frames = env.battle.frames
    game_map = env.battle.game_map
    assert rows[:, 1:3] * (game_map.width, game_map.height) == pytest.approx(frames.position[-1])
    for column, field in (3, "heading"), (5, "aim"):
        direction = np.exp(1j * RADIANS_PER_STEP * env.battle.world.poses[field][13].astype(float))
        assert rows[:, column] + 1j * rows[:, column + 1] == pytest.approx(direction, abs=1e-6)
    assert rows[0, [0, 7, 8]] == pytest.approx([1, 1 - 13 / 240, 11 / 24])
    run_steps(env, NO_ACTION, 600)
    assert env.state() in env.state_space
    assert not env.state().reshape(3, 9)[env.battle.world.tanks["alive"] == 0].any()
