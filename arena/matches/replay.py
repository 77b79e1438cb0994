"""The recording of a match: everything that is needed to display it without running it again."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.brains.signals import (
    ALL_SENSES,
    CHASSIS_RADAR,
    MEMORY_MASK,
    STATUS_ACTIONS,
    STATUS_BIT_COUNT,
    TURRET_RADAR,
    pack_status,
)
from arena.settings import Settings
from arena.world.config import build_world_config
from arena.world.constants import LIFE_PER_SECOND, RADIANS_PER_STEP, TICKS_PER_SECOND
from arena.world.spawn import get_effective_cone
from arena.world.state import HIT_TANK, PoseArray, ShotArray, StatsArray, World
from classifier.jit import BitArray, BoolArray, FloatArray, IndexArray, IntArray, PointArray
from maps import Map

type ConeArray = FloatArray  # (..., 2, 2): the chassis and turret radars, each as field (degrees) and range (units)


class Role(Enum):
    """The reason that a tank takes part in a match."""

    ENTRANT = auto()  # a given brain, or a human player
    POPULATION_MEMBER = auto()  # under evaluation by the genetic algorithm
    NICHE_MEMBER = auto()  # represents a league niche; its color is its index in `Settings.styles`
    OPPONENT = auto()  # a fixed opponent of the population
    FILLER = auto()  # completes a match for which the population is too small


class Participant(NamedTuple):
    """A brain, and the presentation of its tank in a replay."""

    brain: Brain
    name: str = ""  # defaults to the brain's name
    color: int | None = None  # an index for `palette.get_lineage_color`; defaults to the player index
    role: Role = Role.ENTRANT


def get_pose_signals(poses: PoseArray) -> BitArray:
    """Return the status bits of each of `poses`, with the extended signals above them."""
    return np.asarray(poses["status"] | (poses["extended_signals"].astype(np.int64) << STATUS_BIT_COUNT))


def get_effective_cones(genomes: GenomeBatch, settings: Settings) -> ConeArray:
    """Return the radar cones of `genomes` after the limits in `settings`, with shape (genomes.size, 2, 2)."""
    config = build_world_config(settings)
    return np.array([
        [
            get_effective_cone(config, CHASSIS_RADAR, header["chassis_field"], header["chassis_range"]),
            get_effective_cone(config, TURRET_RADAR, header["turret_field"], header["turret_range"]),
        ]
        for header in genomes.headers
    ])  # fmt: skip


@dataclass(frozen=True)
class Frames:
    """The tanks at the sensing step of each tick, plus the final state. All arrays but `shots` are (frame, player)."""

    poses: PoseArray
    shots: ShotArray

    @classmethod
    def from_world(cls, world: World) -> Frames:
        """Return a view (not a copy) of what `world` has recorded so far."""
        return cls(world.poses[: world.state.tick + 1], world.shots[: world.state.shot_count])

    def __len__(self) -> int:
        return len(self.poses)

    @cached_property
    def position(self) -> PointArray:
        """World coordinates, with shape (frame, player, 2)."""
        return np.stack([self.poses["x"], self.poses["y"]], axis=-1)

    @property
    def alive(self) -> BoolArray:
        """Whether each tank is alive."""
        return self.poses["alive"]

    @cached_property
    def heading(self) -> FloatArray:
        """The chassis angle, in radians."""
        return np.asarray(self.poses["heading"] * RADIANS_PER_STEP)

    @cached_property
    def aim(self) -> FloatArray:
        """The gun's angle in world coordinates, in radians."""
        return np.asarray(self.poses["aim"] * RADIANS_PER_STEP)

    @cached_property
    def life(self) -> FloatArray:
        """The remaining life, in seconds."""
        return np.asarray(self.poses["life"] / LIFE_PER_SECOND)

    @cached_property
    def fired(self) -> BoolArray:
        """Whether each tank fired a shell in each frame."""
        fired = np.zeros(self.poses.shape, bool)
        fired[self.shots["tick"], self.shots["owner"]] = True
        return fired

    @cached_property
    def signals(self) -> BitArray:
        """The status bits, with the extended signals above them."""
        return get_pose_signals(self.poses)

    @property
    def status(self) -> BitArray:
        """The status bits after the decision step."""
        return self.poses["status"]


@dataclass(frozen=True, eq=False)
class Replay:
    """A recorded match. `genomes`, `parents`, `names`, `colors`, `roles`, `cones` and `stats` are indexed by entity ID.

    The initial tanks' entity IDs equal their player indices; each respawned tank takes the next unused ID.
    """

    title: str
    game_map: Map
    settings: Settings
    frames: Frames
    genomes: GenomeBatch
    names: tuple[str, ...]
    colors: tuple[int, ...]  # as `Participant.color`
    roles: tuple[Role, ...]
    cones: ConeArray
    stats: StatsArray
    ranking: IndexArray  # player indices, from the winner to the first loser
    parents: GenomeBatch | None = None  # only for the tanks of a generation
    teams: tuple[int, ...] = ()  # by player index; empty in a free-for-all

    @cached_property
    def non_breeding(self) -> BoolArray:
        """By entity ID, whether the tank is a fixed opponent or a filler."""
        return np.array([role in (Role.OPPONENT, Role.FILLER) for role in self.roles])

    @cached_property
    def niche_indices(self) -> tuple[int | None, ...]:
        """By entity ID, the index in `settings.styles` or None. Empty if no tank represents a niche."""
        if Role.NICHE_MEMBER not in self.roles:
            return ()
        pairs = zip(self.colors, self.roles, strict=True)
        return tuple(color if role is Role.NICHE_MEMBER else None for color, role in pairs)

    @cached_property
    def deaths(self) -> IndexArray:
        """One row (frame index, player index) for the last living frame of each tank that died."""
        alive = self.frames.alive
        entity_ids = self.frames.poses["entity_id"]
        return np.argwhere(alive[:-1] & (~alive[1:] | (entity_ids[1:] != entity_ids[:-1])))

    @cached_property
    def hits(self) -> ShotArray:
        """The shots that hit a tank."""
        return np.asarray(self.frames.shots[self.frames.shots["collision_type"] == HIT_TANK])

    def get_participant(self, entity_id: int) -> Participant:
        """Return the tank with `entity_id` as a participant for another match."""
        name = self.names[entity_id]
        return Participant(self.genomes.get_brain(entity_id, name), name, self.colors[entity_id], self.roles[entity_id])

    def get_sensed_statuses(self, frame_index: int, player_index: int) -> BitArray:
        """Return the brain's input on each tick from the spawn of the tank at `player_index` to `frame_index`."""
        poses = self._get_poses_since_spawn(frame_index, player_index)
        header = self.genomes.headers[poses["entity_id"][0]]
        signals = get_pose_signals(poses)
        # The action bits that persist from the previous tick: all if latched, otherwise only memory.
        carried_bits = np.append(0, signals[:-1]) & (STATUS_ACTIONS if header["latched"] else MEMORY_MASK)
        inputs = (signals & ALL_SENSES) | carried_bits
        return np.asarray(pack_status(inputs, int(header["source_mask"]), int(header["target_mask"])))

    def trace_genes(self, frame_index: int, player_index: int, brain: Brain) -> IntArray:
        """Return what each gene of `brain`, which controls the tank at `player_index`, did at `frame_index`."""
        # The engine seeds a tree's random choices with its tank's heading at spawn.
        tree_seed = int(self._get_poses_since_spawn(frame_index, player_index)["heading"][0])
        return brain.trace_genes(self.get_sensed_statuses(frame_index, player_index), tree_seed, TICKS_PER_SECOND)

    def _get_poses_since_spawn(self, frame_index: int, player_index: int) -> PoseArray:
        """Return the poses up to `frame_index` of the tank then at `player_index`, without those it replaced."""
        poses = self.frames.poses[: frame_index + 1, player_index]
        return poses[int(np.argmax(poses["entity_id"] == poses["entity_id"][-1])) :]
