"""What both environments share: the players and teams of an arena, and the layout of observations and actions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

import maps
from arena.brains import Brain, GenomeBatch, RuleBrain, load_brain
from arena.brains.signals import (
    ALL_ACTIONS,
    EXTENDED_SIGNALS,
    SENSOR_SIGNALS,
    SIGNAL_NAMES,
    STATUS_BIT_COUNT,
    TEAM_SENSOR_MASK,
    BitRemap,
    unpack_status,
)
from arena.env.stepping import COMMAND_OBSERVE, StepBuffers, WorldBatch
from arena.matches.battles import ACTION_SIGNALS, Battle, Policy, check_repeat, encode_team_labels
from arena.settings import Settings
from arena.settings.model import MAX_TANKS, check_settings_and_seed
from arena.world.config import build_world_config, get_enabled_senses
from arena.world.constants import RADIANS_PER_STEP
from arena.world.state import StatsArray, TankArray, World, assign_teams
from classifier.jit import FloatArray
from classifier.notation import suggest_spelling
from maps import InputError, Map

type BrainsByPlayer = Mapping[int, Brain | str | Path]

_EXTENDED_SENSORS = {key: signals for key, signals in SENSOR_SIGNALS.items() if signals & EXTENDED_SIGNALS}
_DEFAULT_BODY = Brain.from_rules(name="agent")
_STATE_VALUES_PER_TANK = 9


def _parse_sensor_mask(sensors: Iterable[str], settings: Settings, has_teams: bool) -> int:
    """Return the signals of the named `sensors`. Raises `InputError` for one that `settings` or `has_teams` disable."""
    sensor_mask = 0
    for sensor in [sensors] if isinstance(sensors, str) else map(str, sensors):
        if sensor not in _EXTENDED_SENSORS:
            raise InputError(f"sensors: unknown sensor {sensor[:40]!r}; {suggest_spelling(sensor, _EXTENDED_SENSORS)}")
        if not get_enabled_senses(settings) & _EXTENDED_SENSORS[sensor]:
            remedy = "give the turret a radar" if getattr(settings, sensor) else f"set {sensor}=True"
            raise InputError(f"sensors: {sensor} is disabled by the settings; {remedy}")
        if _EXTENDED_SENSORS[sensor] & TEAM_SENSOR_MASK and not has_teams:
            raise InputError(f"sensors: {sensor} requires allies; give teams, or settings with a team_size above 1")
        sensor_mask |= _EXTENDED_SENSORS[sensor]
    return sensor_mask


def _attach_sensors(body: Brain, sensor_mask: int) -> Brain:
    """Return a non-latching brain with the radar of `body` that reads, and so pays for, the signals `sensor_mask`."""
    status_mask = sensor_mask >> STATUS_BIT_COUNT
    # One rule, whose condition reads the low status bits that the sensors are remapped to, and which has no action.
    genes = np.array([[status_mask, 0, 0, 0]])
    return RuleBrain(body.name, genes, body.radar, bit_remap=BitRemap(sensor_mask, status_mask))


def _get_status_signals(bit_remap: BitRemap) -> list[int]:
    """Return the index of the signal in each of the 32 status bits under `bit_remap`."""
    return [unpack_status(1 << bit, *bit_remap).bit_length() - 1 for bit in range(STATUS_BIT_COUNT)]


def _get_observed_signals(sensor_mask: int) -> list[int]:
    """Return the index of the signal in each observation column of an agent with the extended signals `sensor_mask`.

    Team signals follow the 32 status bits. The others replace low action bits, which read 0 without latching.
    """
    solo_mask = sensor_mask & ~TEAM_SENSOR_MASK
    team_signals = [signal for signal in range(len(SIGNAL_NAMES)) if (sensor_mask & TEAM_SENSOR_MASK) >> signal & 1]
    return _get_status_signals(BitRemap(solo_mask, solo_mask >> STATUS_BIT_COUNT)) + team_signals


@dataclass(frozen=True)
class ObservationPolicy(Policy):
    """A policy whose `function` receives an environment's observation vector instead of the status."""

    signal_indices: tuple[int, ...] = ()  # the signal in each column of an observation
    action_mask: int = ALL_ACTIONS

    def compute_actions(self, signals: int, bit_remap: BitRemap) -> int:
        """Return the action bits for a tank's `signals`. `signal_indices` already accounts for `bit_remap`."""
        # Unpack the observed bits of `signals` into a vector of 0s and 1s.
        return self.call_function((signals >> np.array(self.signal_indices) & 1).astype(np.float32)) & self.action_mask


class ArenaSpec:
    """The validated, constant description of an arena. The parameters are those of `TankEnv`."""

    def __init__(
        self,
        tanks: int,
        map: Map | str | Path,
        brains: BrainsByPlayer,
        bodies: BrainsByPlayer,
        settings: Settings,
        sensors: Iterable[str] | None,
        teams: Sequence[object] | None,
        repeat: int,
    ) -> None:
        check_settings_and_seed(settings, 0)
        if not 1 <= tanks <= MAX_TANKS:
            raise InputError(f"tanks must be from 1 to {MAX_TANKS:,}, got {tanks}")
        if invalid_keys := {*brains, *bodies} - set(range(tanks)):
            raise InputError(f"keys of brains and bodies must be from 0 to {tanks - 1}, got {invalid_keys!s:.40}")
        if len(brains) == tanks:
            raise InputError(f"brains must leave at least one tank to an agent, got {len(brains)} for {tanks} tanks")
        check_repeat(repeat)
        self.brains = [load_brain({**bodies, **brains}.get(index, _DEFAULT_BODY)) for index in range(tanks)]
        self.game_map = maps.load(map)
        self.settings = settings
        self.action_repeat = int(repeat)
        self.agent_indices = [index for index in range(tanks) if index not in brains]
        self._team_labels = teams
        if (team_indices := encode_team_labels(teams, tanks)) is None:
            team_indices = assign_teams(settings, tanks)
        has_teams = len(team_indices) > 0
        self.team_indices = team_indices if has_teams else np.arange(tanks)
        self.action_bit_count = len(ACTION_SIGNALS) if has_teams else len(ACTION_SIGNALS) - 1
        self._action_masks = np.array([ALL_ACTIONS & ~brain.bit_remap.target_mask for brain in self.brains])
        self._signal_indices = np.array([_get_status_signals(brain.bit_remap) for brain in self.brains])
        if sensor_mask := _parse_sensor_mask(sensors or (), settings, has_teams):
            self._signal_indices = np.tile(_get_observed_signals(sensor_mask), (tanks, 1))
            self._action_masks[self.agent_indices] = ALL_ACTIONS
            for index in self.agent_indices:
                self.brains[index] = _attach_sensors(self.brains[index], sensor_mask)
        self._genomes = GenomeBatch.from_brains(self.brains)

    def create_battle(self, seed: int, record: bool = False) -> Battle:
        """Return the match for `seed` at tick 0. With `record` it keeps its frames."""
        return Battle(self.brains, self.game_map, seed, self.settings, record, True, self._team_labels)

    def create_world_batch(self, first_world: World, world_count: int = 1, stride_bytes: int = 0) -> WorldBatch:
        """Return a batch of the `world_count` worlds that start at `first_world`, `stride_bytes` apart."""
        return WorldBatch(
            first_world,
            stride_bytes,
            self._genomes,
            np.arange(len(self.brains)),
            self.action_repeat,
            agent_count=np.array([len(self.agent_indices)]),
            commands=np.full(world_count, COMMAND_OBSERVE),
            seeds=np.zeros(world_count, np.int64),
        )

    def create_step_buffers(self, world_count: int = 1) -> StepBuffers:
        """Return zeroed buffers with a row for each agent of `world_count` worlds."""
        row_count = world_count * len(self.agent_indices)
        return StepBuffers(
            self._action_masks,
            self._signal_indices,
            player_indices=np.tile(self.agent_indices, world_count),
            actions=np.zeros((row_count, self.action_bit_count), np.int8),
            observations=np.zeros((row_count, self._signal_indices.shape[1]), np.float32),
            rewards=np.zeros(row_count),
            terminated=np.zeros(row_count, bool),
            truncated=np.zeros(row_count, bool),
        )

    def create_observation_space(self) -> Box:
        """Return one agent's observation space: 0 or 1 for each observed signal."""
        return Box(0, 1, self._signal_indices.shape[1:], np.float32)

    def create_action_space(self) -> MultiDiscrete:
        """Return one agent's action space: 9 bits, or 10 in teams."""
        return MultiDiscrete([2] * self.action_bit_count)

    def create_state_space(self) -> Box:
        """Return the space of the vector that `compute_state` returns for one world."""
        return Box(-1, np.inf, (_STATE_VALUES_PER_TANK * len(self.brains),), np.float32)

    def get_observation_names(self, player_index: int) -> tuple[str, ...]:
        """Return the signal name of each column that the agent at `player_index` observes."""
        return tuple(SIGNAL_NAMES[signal] for signal in self._signal_indices[player_index])

    def create_policy(self, function: Callable[[FloatArray], Any], player_index: int) -> Policy:
        """Return a player for battles in which `function` observes and acts as the agent at `player_index` does."""
        signal_indices = tuple(self._signal_indices[player_index].tolist())
        action_mask = int(self._action_masks[player_index])
        return ObservationPolicy(function, self.brains[player_index], self.action_repeat, signal_indices, action_mask)

    def compute_state(self, tanks: TankArray, stats: StatsArray, start_life: int) -> FloatArray:
        """Return the global state, (..., 9 * tank_count), from `tanks` and `stats`, both (..., tank_count).

        A living tank has 1, x and y as fractions of the map, the cosine and sine of its heading and of its aim, its
        life over `start_life`, and the fraction of its reload that remains. A dead tank has zeros.
        """
        heading = tanks["heading"] * RADIANS_PER_STEP
        aim = (tanks["heading"] + tanks["turret_angle"]) * RADIANS_PER_STEP
        position = tanks["x"] / self.game_map.width, tanks["y"] / self.game_map.height
        directions = np.cos(heading), np.sin(heading), np.cos(aim), np.sin(aim)
        reload_ticks = build_world_config(self.settings).reload_ticks
        reloading = (tanks["reload_end"] - stats["ticks"]).clip(0) / reload_ticks  # a living tank's age is the tick
        rows = np.stack([tanks["alive"], *position, *directions, tanks["life"] / start_life, reloading], axis=-1)
        return np.asarray(rows * tanks["alive"][..., None], np.float32).reshape(*tanks.shape[:-1], -1)
