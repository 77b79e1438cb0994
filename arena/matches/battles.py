"""A single match, in which each tank is controlled by a brain, a Python function or external input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

import maps
from arena.brains import Brain, GenomeBatch, load_brain
from arena.brains.signals import ALL_ACTIONS, ALL_SENSES, CALL, STATUS_ACTIONS, STATUS_MASK, BitRemap, pack_status
from arena.bsp.grids import is_clear
from arena.matches.replay import Frames, Participant, Replay, get_effective_cones
from arena.matches.stats import compute_ranks
from arena.parallel.cancellation import raise_if_cancelled
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import MAX_TANKS, MAX_TEAMS, check_settings_and_seed
from arena.world.constants import TANK_RADIUS
from arena.world.state import PoseArray, StatsArray, create_world
from arena.world.step import advance_match, is_match_over, reindex_tanks, start_match
from classifier.jit import IndexArray, IntArray, bind_arguments
from maps import InputError, Map

ACTION_SIGNALS = np.append(1 << np.arange(STATUS_ACTIONS.bit_length()), CALL)  # the bit of each column of an action row
MAX_REPEAT = 1000
_TANK_TICKS_PER_CALL = 2**15  # simulated between checks for cancellation


def check_repeat(repeat: object) -> None:
    """Raise `InputError` unless `repeat` is an integer from 1 to `MAX_REPEAT`."""
    if not isinstance(repeat, Integral) or not 1 <= int(repeat) <= MAX_REPEAT:
        raise InputError(f"repeat must be an integer from 1 to {MAX_REPEAT:,}, got {repeat!r:.40}")


@dataclass(frozen=True)
class Policy:
    """A player whose actions come from `function`, which receives the 32-bit status once every `repeat` ticks.

    `function` returns the action bits as an integer or as a row of 9 flags, with an optional tenth for the radio call.
    The brain `body` supplies the radar, the bit remap and the latching of actions.
    """

    function: Callable[[Any], Any]
    body: Brain | str | Path = Brain.from_rules(name="policy")  # noqa: RUF009
    repeat: int = 1

    def __post_init__(self) -> None:
        check_repeat(self.repeat)

    def compute_actions(self, signals: int, bit_remap: BitRemap) -> int:
        """Return the action bits for a tank's `signals`, without the status bits that `bit_remap` gives to senses."""
        return self.call_function(pack_status(signals, *bit_remap)) & ~bit_remap.target_mask

    def call_function(self, observation: Any) -> int:
        """Return the result of `function` for `observation`, converted to action bits."""
        actions = self.function(observation)
        if isinstance(actions, int | np.integer):
            return int(actions)
        if np.shape(actions) not in (ACTION_SIGNALS[:-1].shape, ACTION_SIGNALS.shape):
            raise InputError(f"a policy must return an integer or a row of 9 bits (10 to call), got {actions!s:.40}")
        return int(ACTION_SIGNALS[np.flatnonzero(actions)].sum())


type PlayerSource = Brain | str | Path | Policy | Callable[[int], Any]


def load_player(source: PlayerSource) -> Brain | Policy:
    """Return a `Policy` if `source` is one or is callable, and otherwise the brain that it specifies."""
    if isinstance(source, Policy):
        return source
    return Policy(source) if callable(source) else load_brain(source)


class Battle:
    """One match with a tank for each of `brains`, which can be run to the end or tick by tick.

    The match is a pure function of the arguments. `teams` has a label for each tank; by default `settings` decides.
    Sensors that no brain reads are skipped, unless `full_status` (the 32 status bits) or `record` (all) is set.
    """

    def __init__(
        self,
        brains: Sequence[Brain],
        game_map: Map,
        seed: int,
        settings: Settings,
        record: bool,
        full_status: bool = False,
        teams: Sequence[object] | None = None,
    ) -> None:
        if not 1 <= len(brains) <= MAX_TANKS:
            raise InputError(f"a battle requires from 1 to {MAX_TANKS:,} brains, got {len(brains):,}")
        self.brains = brains
        self.game_map = game_map
        self.settings = settings
        self._genomes = GenomeBatch.from_brains(brains)
        team_indices = encode_team_labels(teams, len(brains))
        self.world = create_world(settings, game_map, len(brains), self._genomes.capacity, record, teams=team_indices)
        if full_status:
            self.world.state.forced_sensor_mask |= ALL_SENSES & STATUS_MASK
        start_match(self.world, self._genomes, np.arange(len(brains)), seed % 2**63)

    def run_ticks(self, tick_count: int | None = None) -> None:
        """Advance by `tick_count` ticks, or by default to the end. A count of 0 only updates the sensors."""
        remaining = self.world.state.last_tick if tick_count is None else tick_count
        ticks_per_call = _TANK_TICKS_PER_CALL // len(self.brains)
        while True:
            advance_match(self.world, min(remaining, ticks_per_call))
            remaining -= ticks_per_call
            if remaining <= 0 or self.is_over:
                return
            raise_if_cancelled()

    def run_with_policies(self, policies: dict[int, Policy]) -> None:
        """Run to the end, with `policies`, keyed by player index, in place of those tanks' brains."""
        run_tick = bind_arguments(advance_match, self.world, 1)
        signals = self.world.tanks["signals"]
        alive = self.world.tanks["alive"]
        self.run_ticks(0)
        while not self.is_over:
            tick = int(self.world.state.tick)
            for player_index, policy in policies.items():
                if alive[player_index] and tick % policy.repeat == 0:
                    actions = policy.compute_actions(int(signals[player_index]), self.brains[player_index].bit_remap)
                    self.set_external_actions(player_index, actions)
            run_tick()

    def set_external_actions(self, player_index: int, actions: int) -> None:
        """Make the tank `player_index` apply the bits `actions` on every later tick, and ignore its brain."""
        self.world.tanks["is_external"][player_index] = True
        self.world.tanks["external_actions"][player_index] = actions & ALL_ACTIONS

    def restore_poses(self, poses: PoseArray) -> None:
        """Replace the random spawn state with `poses`, (player_count,), which is one frame of a replay."""
        for x, y in poses[["x", "y"]].tolist():
            if not is_clear(self.world.terrain.distance_field, x, y, TANK_RADIUS / 2):
                raise InputError(f"cannot resume this match: a tank at ({x:g}, {y:g}) is in a wall; choose another")
        tanks = self.world.tanks
        for field in "x", "y", "heading", "alive":
            tanks[field] = poses[field]
        tanks["turret_angle"] = poses["aim"] - poses["heading"]
        tanks["life"] = poses["life"].clip(0, 2**40)
        tanks["tree_seed"] = tanks["heading"]  # as at a spawn, so that a replay can recover the seed
        self.world.state.alive_count = poses["alive"].sum()
        reindex_tanks(self.world)

    @property
    def is_over(self) -> bool:
        """Whether the match has ended."""
        return is_match_over(self.world.state)

    @property
    def stats(self) -> StatsArray:
        """Each tank's event counters so far, (player_count,)."""
        return self.world.stats

    @property
    def places(self) -> IntArray:
        """Each tank's rank, (player_count,). The winner has 1, and tied tanks have the same rank."""
        return compute_ranks(self.stats)

    @property
    def frames(self) -> Frames:
        """The ticks recorded so far. Requires `record=True`."""
        if not len(self.world.poses):
            raise AttributeError("this battle was not recorded; pass record=True")
        return Frames.from_world(self.world)

    def to_replay(self, title: str = "Battle", participants: Sequence[Participant] = ()) -> Replay:
        """Return the match so far as a replay named `title`. `participants` gives each tank's name, color and role."""
        participants = participants or [Participant(brain) for brain in self.brains]
        return Replay(
            title=title,
            game_map=self.game_map,
            settings=self.settings,
            frames=self.frames,
            genomes=self._genomes,
            names=tuple(player.name or player.brain.name for player in participants),
            colors=tuple(index if player.color is None else player.color for index, player in enumerate(participants)),
            roles=tuple(player.role for player in participants),
            cones=get_effective_cones(self._genomes, self.settings),
            stats=self.stats,
            ranking=np.argsort(self.places, kind="stable"),
            teams=tuple(self.world.teams.tolist()),
        )


def encode_team_labels(labels: Sequence[object] | None, tank_count: int) -> IndexArray | None:
    """Return the team index of each of `tank_count` tanks, numbering `labels` by first appearance, or None for None."""
    if labels is None:
        return None
    team_indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    if len(labels) != tank_count or not 2 <= len(team_indices) <= MAX_TEAMS:
        raise InputError(
            f"teams must have a label for each of the {tank_count} tanks and from 2 to {MAX_TEAMS} distinct labels, "
            f"got {len(labels)} labels and {len(team_indices)} distinct"
        )
    return np.array([team_indices[label] for label in labels])


def expand_to_teams(brains: Sequence[Brain], settings: Settings) -> list[Brain]:
    """Return a brain for each tank, so that each of `brains` controls a team of `settings.team_size`, interleaved."""
    if settings.team_size > 1 and len(brains) > MAX_TEAMS:
        raise InputError(f"a battle allows {MAX_TEAMS} teams, got {len(brains)}; give fewer brains or a team size of 1")
    return [*brains] * settings.team_size


def battle(
    brains: Sequence[PlayerSource],
    map: Map | str | Path = maps.DEFAULT_MAP,
    seed: int = 0,
    record: bool = False,
    settings: Settings = DEFAULT_SETTINGS,
    teams: Sequence[object] | None = None,
) -> Battle:
    """Run one match on `map` from `seed`, with a tank for each brain or policy in `brains`, and return it finished.

    `record` keeps every frame. `teams` has a label for each tank, such as "red"; by default `settings` decides.
    """
    check_settings_and_seed(settings, seed)
    players = [load_player(source) for source in brains]
    policies = {index: player for index, player in enumerate(players) if isinstance(player, Policy)}
    bodies = [load_brain(player.body) if isinstance(player, Policy) else player for player in players]
    match = Battle(bodies, maps.load(map), int(seed), settings, bool(record), bool(policies), teams)
    if policies:
        match.run_with_policies(policies)
    else:
        match.run_ticks()
    return match
