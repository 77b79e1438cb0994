"""A PettingZoo parallel environment: one battle in which agents control some or all of the tanks."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pettingzoo import ParallelEnv

import maps
from arena.env.spec import ArenaSpec, BrainsByPlayer
from arena.env.stepping import COMMAND_STEP, SHARED_FIELDS, step_worlds
from arena.matches.battles import Policy
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit import BoolArray, FloatArray, PixelArray, bind_arguments
from classifier.jit.struct_batch import make_struct_batch
from maps import InputError, Map

_RENDER_WIDTH = 800  # pixels
_UNPICKLED_ATTRIBUTES = (
    "battle",
    "_buffers",
    "_flat_actions",
    "_batch",
    "_step_worlds",
)  # `__setstate__` rebuilds them


class TankEnv(ParallelEnv[str, FloatArray, BoolArray]):  # type: ignore[misc]
    """An arena of `tanks` tanks on `map`. Each that has no entry in `brains` is an agent, `tank_<player index>`.

    An agent observes its 32 status bits and sets its 9 action bits once every `repeat` ticks. Its reward is +1 for
    each hit dealt, -1 for each hit taken, and +5 for being the sole winner when the match ends.
    `bodies` gives agents the radar, bit remap and action latching of a brain. `sensors` adds the named sensors to
    every agent, in observation bits 0 to 6; a body then supplies only its radar.

    `teams` has a label for each tank. Every member of the winning team gets the +5, and a dead agent stays, observing
    zeros, while its team is alive. A tenth action bit is the radio call, and team signals follow the 32 status bits.
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "think_tank_v1",
        "render_modes": ["human", "rgb_array"],
        "render_fps": TICKS_PER_SECOND,
    }

    def __init__(
        self,
        tanks: int = 8,
        map: Map | str | Path = maps.DEFAULT_MAP,
        brains: BrainsByPlayer | None = None,
        bodies: BrainsByPlayer | None = None,
        settings: Settings = DEFAULT_SETTINGS,
        render_mode: str | None = None,
        sensors: Iterable[str] | None = None,
        teams: Sequence[object] | None = None,
        repeat: int = 1,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'human', 'rgb_array' or None, got {render_mode!r}")
        self.render_mode = render_mode
        self._arena = ArenaSpec(tanks, map, brains or {}, bodies or {}, settings, sensors, teams, repeat)
        self._player_indices = {f"tank_{index}": index for index in self._arena.agent_indices}
        self.teams = {agent: int(self._arena.team_indices[index]) for agent, index in self._player_indices.items()}
        self.possible_agents = list(self._player_indices)
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._arena.create_observation_space() for agent in self.possible_agents}
        self.action_spaces = {agent: self._arena.create_action_space() for agent in self.possible_agents}
        self.state_space = self._arena.create_state_space()
        self._seed_rng: np.random.Generator | None = None  # None until seeded, so that unseeded copies diverge
        self._renderer: Any = None

    def observation_space(self, agent: str) -> Any:
        """Return the space of the observations of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the space of the actions of `agent`."""
        return self.action_spaces[agent]

    def observation_names(self, agent: str) -> tuple[str, ...]:
        """Return the signal name of each column that `agent` observes."""
        return self._arena.get_observation_names(self._get_player_index(agent))

    def policy(self, function: Callable[[FloatArray], Any], agent: str | None = None) -> Policy:
        """Return a player for `arena.battle` and `arena.duel` in which `function` maps one observation to actions.

        It has the body and sensors of `agent`, by default the first.
        """
        return self._arena.create_policy(function, self._get_player_index(agent or self.possible_agents[0]))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, FloatArray], dict[str, Any]]:
        """Start a match, and return each agent's observation and an empty info. `options` is unused.

        `seed` gives the same spawn state as in `arena.battle`, and determines the seeds of later resets.
        """
        if seed is not None:
            self._seed_rng = np.random.default_rng(operator.index(seed) % 2**63)
        match_seed = np.random.default_rng(self._seed_rng).integers(2**63) if seed is None else seed
        self.battle = self._arena.create_battle(int(match_seed), self.render_mode is not None)
        self._bind_kernel(self.possible_agents)
        return self._index_by_agent(self._buffers.observations.copy()), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Any:
        """Apply `actions`, a row of bits for each active agent, for `repeat` ticks.

        Returns observations, rewards, terminations, truncations and infos, each by agent and empty after the end.
        """
        agents = self.agents
        if not agents:
            return {}, {}, {}, {}, {}
        try:
            rows = [actions[agent] for agent in agents]
            (_,) = set(map(len, rows))  # raises ValueError if the lengths differ
            np.concatenate(rows, out=self._flat_actions, casting="unsafe")
        except KeyError, TypeError, ValueError:
            expected = f"{self._arena.action_bit_count} bits for each of {', '.join(agents)}"
            raise InputError(f"actions must give {expected}, got {actions!r:.80}") from None
        any_ended = self._step_worlds()
        observations = self._index_by_agent(self._buffers.observations.copy())
        rewards = self._index_by_agent(self._buffers.rewards.tolist())
        terminations = dict.fromkeys(agents, False)
        truncations = dict.fromkeys(agents, False)
        if any_ended:
            terminations = self._index_by_agent(self._buffers.terminated.tolist())
            truncations = self._index_by_agent(self._buffers.truncated.tolist())
            self._set_agents([agent for agent in agents if not (terminations[agent] or truncations[agent])])
            self._batch.commands[0] = COMMAND_STEP  # cancels the automatic reset, since other agents may remain
        if self.render_mode == "human":
            self.render()
        return observations, rewards, terminations, truncations, {agent: {} for agent in agents}

    def state(self) -> FloatArray:
        """Return the global state: 9 values for each tank, including those that brains control."""
        if not hasattr(self, "battle"):
            raise InputError("the environment has not started; call reset first")
        world = self.battle.world
        return self._arena.compute_state(world.tanks, world.stats, world.state.start_life)

    def render(self) -> PixelArray | None:
        """Return the current frame, (height, width, 3), in "rgb_array" mode, or draw it in a window in "human" mode."""
        if self.render_mode is None:
            return None
        from arena.rendering.renderer import LiveRenderer

        self._renderer = self._renderer or LiveRenderer(_RENDER_WIDTH)
        replay = self.battle.to_replay("")
        if self.render_mode == "rgb_array":
            return self._renderer.render_array(replay)  # type: ignore[no-any-return]
        self._renderer.show_frame(replay)
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._renderer:
            self._renderer.close()

    def __getstate__(self) -> dict[str, Any]:
        """Return the picklable attributes, with the world as a raw memory block, or None before the first reset."""
        world_memory = make_struct_batch(self.battle.world, SHARED_FIELDS, 1)[1] if hasattr(self, "battle") else None
        attributes = {name: value for name, value in vars(self).items() if name not in _UNPICKLED_ATTRIBUTES}
        return attributes | {"_renderer": None, "world_memory": world_memory}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore `state`, copying any saved world memory into a new battle and rebinding the step kernel."""
        saved_memory = state.pop("world_memory")
        self.__dict__.update(state)
        if saved_memory is not None:
            self.battle = self._arena.create_battle(0, self.render_mode is not None)
            self.battle.world, world_memory = make_struct_batch(self.battle.world, SHARED_FIELDS, 1)
            world_memory[:] = saved_memory
            self._bind_kernel(self.agents)

    def _get_player_index(self, agent: str) -> int:
        if agent not in self._player_indices:
            raise InputError(f"agent must be one of possible_agents, got {str(agent)[:40]!r}")
        return self._player_indices[agent]

    def _index_by_agent(self, rows: Any) -> dict[str, Any]:
        """Map each active agent to its item of `rows`, ignoring the unused rows at the end."""
        return dict(zip(self.agents, rows))  # noqa: B905

    def _bind_kernel(self, agents: list[str]) -> None:
        """Bind the step kernel to the world of `self.battle`, and compute the observations of `agents`."""
        self._batch = self._arena.create_world_batch(self.battle.world)
        self._buffers = self._arena.create_step_buffers()
        self._step_worlds = bind_arguments(step_worlds, self._batch, self._buffers)
        self._set_agents(agents)
        self._step_worlds()

    def _set_agents(self, agents: list[str]) -> None:
        """Make `agents` the active ones, and assign them the first rows of the buffers."""
        self.agents = list(agents)
        self._batch.agent_count[0] = len(agents)
        self._flat_actions = self._buffers.actions[: len(agents)].reshape(-1)
        self._buffers.player_indices[: len(agents)] = [self._player_indices[agent] for agent in agents]
