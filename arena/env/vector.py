"""A Gymnasium vector environment: many arenas, stepped by one kernel call."""

import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import maps
from arena.brains import Brain, load_brain
from arena.env.spec import ArenaSpec
from arena.env.stepping import COMMAND_RESET, COMMAND_SKIP, COMMAND_STEP, SHARED_FIELDS, step_worlds
from arena.matches.battles import Policy, expand_to_teams
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import check_settings_and_seed
from classifier.jit import BoolArray, FloatArray, bind_arguments
from classifier.jit.struct_batch import get_batch_view, get_struct_size, make_struct_batch
from maps import InputError, Map

_MAX_MEMORY_BYTES = 2**32
_RESET_MODES = {key: mode for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP) for key in (mode, mode.value)}


class TankVectorEnv(VectorEnv[FloatArray, BoolArray, FloatArray]):
    """`num_envs` agents with the given `body`, each in its own arena against all `opponents`.

    If `settings.team_size` is n, each n consecutive agents are one team in one arena, and each opponent controls a
    team of n. Observations, actions, rewards, `sensors` and `repeat` are as in `TankEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1024,
        opponents: Sequence[Brain | str | Path] | Brain | str | Path = ("hunter",),
        map: Map | str | Path = maps.DEFAULT_MAP,
        settings: Settings = DEFAULT_SETTINGS,
        sensors: Iterable[str] | None = None,
        body: Brain | str | Path | None = None,
        repeat: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        check_settings_and_seed(settings, 0)
        team_size = settings.team_size
        if not isinstance(num_envs, Integral) or num_envs < 1 or num_envs % team_size:
            raise InputError(f"num_envs must be a positive multiple of team_size={team_size}, got {num_envs!r:.40}")
        if autoreset_mode not in _RESET_MODES:
            raise InputError(f"autoreset_mode must be 'NextStep' or 'SameStep', got {autoreset_mode!s:.40}")
        sources = opponents if isinstance(opponents, Iterable) and not isinstance(opponents, str) else [opponents]
        enemies = [load_brain(source) for source in sources]
        if not enemies:
            raise InputError("opponents must contain at least one brain, got 0")
        players = expand_to_teams([enemies[0], *enemies], settings)  # the first side is a placeholder for the agents
        agent_indices = range(0, len(players), 1 + len(enemies))
        brains = {index: brain for index, brain in enumerate(players) if index not in agent_indices}
        bodies = {} if body is None else dict.fromkeys(agent_indices, load_brain(body))
        self._arena: ArenaSpec = ArenaSpec(len(players), map, brains, bodies, settings, sensors, None, repeat)
        self.num_envs = int(num_envs)
        self.metadata = {"autoreset_mode": _RESET_MODES[autoreset_mode], "render_modes": []}
        self._is_started: bool = False
        self._is_seeded: bool = False
        self._allocate_worlds()
        self.single_observation_space = self._arena.create_observation_space()
        self.single_action_space = self._arena.create_action_space()
        self.single_state_space = self._arena.create_state_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def observation_names(self) -> tuple[str, ...]:
        """Return the signal name of each column of an observation."""
        return self._arena.get_observation_names(0)

    def policy(self, function: Callable[[FloatArray], Any]) -> Policy:
        """Return a player for `arena.battle` and `arena.duel` in which `function` maps one observation to actions."""
        return self._arena.create_policy(function, 0)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Any = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        """Restart every arena, and return the observations, (num_envs, observation_size), and empty infos.

        Arena i starts as `arena.battle` does for `seed + i` or `seed[i]`, which also determines its later seeds.
        """
        if options and "reset_mask" in options:
            raise InputError("options must not contain reset_mask, because arenas reset automatically")
        if seed is not None:
            self._batch.seeds[:] = self._expand_seed(seed)
            self._is_seeded = True
        self._batch.commands[:] = COMMAND_RESET
        self._is_started = True
        self._step_worlds()
        return self._buffers.observations.copy(), {}

    def step(self, actions: BoolArray) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        """Apply `actions`, (num_envs, 9 or 10). Returns observations, rewards, terminations, truncations and infos."""
        self._check_started()
        buffers = self._buffers
        try:
            (_,) = {np.shape(actions), buffers.actions.shape}  # raises ValueError if the shapes differ
            buffers.actions[:] = actions
        except TypeError, ValueError:
            actual = f"shape {actions.shape}" if isinstance(actions, np.ndarray) else f"{actions!r:.40}"
            raise InputError(f"actions must be bits with shape {buffers.actions.shape}, got {actual}") from None
        any_ended = self._step_worlds()
        results = buffers.rewards.copy(), buffers.terminated.copy(), buffers.truncated.copy()
        resets_now = any_ended and self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
        infos = self._reset_ended_worlds() if resets_now else {}
        return buffers.observations.copy(), *results, infos

    def state(self) -> FloatArray:
        """Return the global state of each agent's arena, (num_envs, 9 * tank_count)."""
        self._check_started()
        first_world = self._batch.first_world
        tanks = get_batch_view(first_world.tanks, self._world_memory)
        stats = get_batch_view(first_world.stats, self._world_memory)
        states = self._arena.compute_state(tanks, stats, first_world.state.start_life)
        return states.repeat(len(self._arena.agent_indices), axis=0)

    def __getstate__(self) -> dict[str, Any]:
        """Return the picklable attributes. `_batch` is reduced to (commands, seeds); `__setstate__` rebuilds it."""
        attributes = {name: value for name, value in vars(self).items() if name not in ("_buffers", "_step_worlds")}
        return attributes | {"_batch": (self._batch.commands, self._batch.seeds)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore `state` into new worlds. An unseeded copy keeps its fresh seeds, so that copies diverge."""
        self.__dict__.update(state)
        self._allocate_worlds()
        self._world_memory[:] = state["_world_memory"]
        self._batch.commands[:], seeds = state["_batch"]
        if self._is_seeded:
            self._batch.seeds[:] = seeds

    def _allocate_worlds(self) -> None:
        """Create the worlds, with seeds from system entropy, and bind the step kernel to them."""
        world = self._arena.create_battle(0).world
        agent_count = len(self._arena.agent_indices)
        max_envs = _MAX_MEMORY_BYTES // get_struct_size(world, SHARED_FIELDS) * agent_count
        if self.num_envs > max_envs:
            raise InputError(f"num_envs must be at most {max_envs:,} to fit in 4 GB, got {self.num_envs:,}")
        world_count = self.num_envs // agent_count
        first_world, self._world_memory = make_struct_batch(world, SHARED_FIELDS, world_count)
        self._batch = self._arena.create_world_batch(first_world, world_count, self._world_memory.strides[0])
        self._batch.seeds[:] = np.random.default_rng().integers(2**63, size=world_count)
        self._buffers = self._arena.create_step_buffers(world_count)
        self._step_worlds = bind_arguments(step_worlds, self._batch, self._buffers)

    def _expand_seed(self, seed: Any) -> list[int]:
        """Return a seed for each world: consecutive values from an integer `seed`, or the items of a sequence."""
        world_count = len(self._batch.seeds)
        try:
            seeds = range(int(seed), int(seed) + world_count) if isinstance(seed, Integral) else seed
            return [operator.index(value) % 2**63 for value, _ in zip(seeds, range(world_count), strict=True)]
        except TypeError, ValueError:
            raise InputError(f"seed must be an integer or one per arena ({world_count:,}), got {seed!r:.40}") from None

    def _check_started(self) -> None:
        if not self._is_started:
            raise InputError("the environment has not started; call reset first")

    def _reset_ended_worlds(self) -> dict[str, Any]:
        """Reset only the worlds whose episodes just ended, and return infos that hold their final observations."""
        has_ended = self._buffers.terminated | self._buffers.truncated
        final_rows = np.full(self.num_envs, None)
        for row in np.flatnonzero(has_ended):
            final_rows[row] = self._buffers.observations[row].copy()
        self._batch.commands[self._batch.commands == COMMAND_STEP] = COMMAND_SKIP
        self._step_worlds()
        return {"final_obs": final_rows, "_final_obs": has_ended, "final_info": {}, "_final_info": has_ended.copy()}
