"""The colors, skins and label numbers of a replay's tanks and teams, derived from the replay and never stored."""

import hashlib
import math
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.brains.brain import MAX_CONE_RANGE, GeneArray
from arena.brains.signals import SENSOR_SIGNALS
from arena.matches.replay import ConeArray, Replay, get_effective_cones
from arena.settings import Settings
from arena.support.palette import DISTINCT_COLORS, TEAM_COLORS, Color, get_lineage_color, get_niche_color
from arena.world.state import PoseArray


class Skin(NamedTuple):
    """The pattern and shape of a tank. Each trait is in [0, 1]."""

    hue: float = 0.5
    lightness: float = 0.9
    band_spacing: float = 0.5  # of the bands across the hull
    band_width: float = 0.3
    band_slant: float = 0.8  # from bands that point backward to bands that point forward
    stripe_width: float = 0.0  # of the stripe along the hull
    nose_taper: float = 0.5
    turret_width: float = 0.5  # from a wedge to a box


class RadarDish(NamedTuple):
    field_degrees: float
    range_fraction: float  # of `MAX_CONE_RANGE`; 0 if the tank lacks this radar


class TankAppearance(NamedTuple):
    hull_color: Color  # of its lineage, niche or team
    accent_color: Color  # of its gun, shells, tracks and label
    skin: Skin = Skin()
    dishes: tuple[RadarDish, ...] = (RadarDish(0, 0), RadarDish(0, 0))  # chassis, turret
    sensors: tuple[str, ...] = ()  # keys of the optional sensors that it carries
    is_monochrome: bool = True  # whether the pattern uses only shades of `hull_color`


class TeamInfo(NamedTuple):
    name: str
    color: Color
    player_indices: tuple[int, ...]
    brain_name: str  # shared by all members, or all but one (a human player); else empty

    @property
    def title(self) -> str:
        """The tank's name, followed by its brain's name if it has one."""
        return f"{self.name}: {self.brain_name}" if self.brain_name else self.name

    def count_alive(self, poses: PoseArray) -> int:
        """Return the number of living members in `poses`, which is one frame."""
        return int(poses["alive"][list(self.player_indices)].sum())


def compute_skin(genes: GeneArray) -> Skin:
    """Return a locality-sensitive hash of `genes` (gene_count, 4): a mutation shifts every trait slightly."""
    # Each distinct word, tagged with its column, hashes to one term in [-1, 1] for each trait.
    words = np.unique(genes.astype(np.int64) << 2 | np.arange(4)).tolist()
    if not words:
        return Skin()
    digests = b"".join(hashlib.shake_128(word.to_bytes(8)).digest(len(Skin._fields)) for word in words)
    terms = np.frombuffer(digests, np.uint8).reshape(len(words), -1) / 127.5 - 1
    z_scores = terms.sum(axis=0) * math.sqrt(3 / len(words))  # approximately standard normal
    # The normal CDF maps each z-score to a uniform value in [0, 1].
    return Skin(*(round((1 + math.erf(z_score / math.sqrt(2))) / 2, 2) for z_score in z_scores))


@lru_cache(maxsize=128)
def _get_cached_skin(gene_bytes: bytes) -> Skin:
    """Return the skin of `gene_bytes`. They are the cache key, since a live match creates a `Replay` on every tick."""
    return compute_skin(np.frombuffer(gene_bytes, np.uint32).reshape(-1, 4))


def _add_genome_traits(base: TankAppearance, genomes: GenomeBatch, index: int, cones: ConeArray) -> TankAppearance:
    """Return `base` with the skin and sensors of the genome at `index`, and with dishes for `cones`."""
    header = genomes.headers[index]
    return base._replace(
        skin=_get_cached_skin(genomes.genes[index, : header["gene_count"]].tobytes()),
        dishes=tuple(RadarDish(field, cone_range / MAX_CONE_RANGE) for field, cone_range in cones.tolist()),
        sensors=tuple(sensor for sensor, signals in SENSOR_SIGNALS.items() if int(header["source_mask"]) & signals),
    )


def build_brain_appearance(brain: Brain, color: Color, settings: Settings) -> TankAppearance:
    """Return the appearance in `color` of a `brain` that is in no replay, such as an ancestor, under `settings`."""
    genomes = GenomeBatch.from_brains([brain])
    base = TankAppearance(color, color, is_monochrome=settings.has_niches)
    return _add_genome_traits(base, genomes, 0, get_effective_cones(genomes, settings)[0])


def get_tank_appearance(replay: Replay, entity_id: int) -> TankAppearance:
    """Return the appearance of the tank with `entity_id` in `replay`, from a cache after the first call."""
    cache = _get_appearance_cache(replay)
    if entity_id not in cache:
        accent_color = get_tank_color(replay, entity_id)
        is_monochrome = bool(replay.teams or replay.niche_indices)
        hull_color = accent_color if is_monochrome else get_lineage_color(replay.colors[entity_id])
        base = TankAppearance(hull_color, accent_color, is_monochrome=is_monochrome)
        cache[entity_id] = _add_genome_traits(base, replay.genomes, entity_id, replay.cones[entity_id])
    return cache[entity_id]


@lru_cache(maxsize=4)
def _get_appearance_cache(_replay: Replay) -> dict[int, TankAppearance]:
    """Return the dict of appearances by entity ID that `lru_cache` keeps for `_replay`, for the caller to fill."""
    return {}


def get_tank_color(replay: Replay, entity_id: int) -> Color:
    """Return the accent color of the tank with `entity_id` in `replay`: its team's, its niche's or its own."""
    if replay.teams:  # team matches have no respawns, so the entity ID is the player index
        return TEAM_COLORS[replay.teams[entity_id]][1]
    if replay.niche_indices:
        return get_niche_color(replay.niche_indices[entity_id])
    return _assign_accent_colors(replay).get(int(entity_id), DISTINCT_COLORS[0])


@lru_cache(maxsize=4)
def _assign_accent_colors(replay: Replay) -> dict[int, Color]:
    """Return, by entity ID, the unused color nearest to the hull color. A respawned tank keeps its predecessor's.

    Tanks with the same name and hull color share one accent color.
    """
    entity_ids = replay.frames.poses["entity_id"]
    keys = [(replay.names[entity_id], replay.colors[entity_id]) for entity_id in entity_ids[0].tolist()]
    unused: list[Color] = []
    colors: dict[tuple[str, int], Color] = dict.fromkeys(keys, DISTINCT_COLORS[0])
    for index, (name, color_index) in enumerate(colors):
        unused = unused or list(DISTINCT_COLORS[: max(len(colors) - index, 8)])  # the first 8 differ the most
        distances = [math.dist(color, get_lineage_color(color_index)) for color in unused]
        colors[name, color_index] = unused.pop(distances.index(min(distances)))
    # `entity_ids` is (frames, players), and an entry changes when that player respawns.
    is_spawn = np.diff(entity_ids, axis=0, prepend=-1) != 0
    spawns = zip(entity_ids[is_spawn].tolist(), np.nonzero(is_spawn)[1].tolist(), strict=True)
    return {entity_id: colors[keys[player_index]] for entity_id, player_index in spawns}


@lru_cache(maxsize=2)
def get_teams(replay: Replay) -> tuple[TeamInfo, ...]:
    """Return the teams of `replay` in index order; empty for a free-for-all."""
    teams = []
    for team_index in sorted(set(replay.teams)):
        members = tuple(index for index, team in enumerate(replay.teams) if team == team_index)
        name, count = Counter(replay.names[index] for index in reversed(members)).most_common(1)[0]
        # One member, a human player, may have another name if at least two share this one.
        is_shared = count == len(members) or (count == len(members) - 1 and count > 1)
        teams.append(TeamInfo(*TEAM_COLORS[team_index], members, name if is_shared else ""))
    return tuple(teams)


@lru_cache(maxsize=2)
def number_duplicate_names(replay: Replay) -> dict[int, int]:
    """Return a 1-based number, by entity ID, for each tank of `replay` whose name is not unique.

    In a team match, names are compared within a team and the number is the position in that team.
    """
    groups = defaultdict[tuple[int, str], list[int]](list)
    for entity_id, key in enumerate(zip(replay.teams or repeat(0), replay.names, strict=False)):
        groups[key].append(entity_id)
    return {
        entity_id: replay.teams[: entity_id + 1].count(team_index) if replay.teams else number
        for (team_index, _), entity_ids in groups.items()
        for number, entity_id in enumerate(entity_ids, 1)
        if len(entity_ids) > 1
    }
