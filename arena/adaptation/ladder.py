"""The opponents of a human player: fixed brains, a difficulty ladder, and a saved ladder topped by the online GA.

Difficulty comes only from the choice of brain. No brain is handicapped.
"""

import json
import math
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from arena.adaptation.online_ga import (
    Chromosome,
    OnlineGA,
    OnlineGAConfig,
    compute_duel_fitness,
    decode_chromosome,
    generate_chromosomes,
    get_expressed_genes,
    get_novice_roles,
)
from arena.brains import EVOLVED_BASELINES, STYLE_EXAMPLES, Brain, GenomeBatch, load_brain
from arena.matches import Battle
from arena.matches.duels import compute_outcomes
from arena.matches.metrics import compute_metrics
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule
from arena.matches.stats import compute_survival_score
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.support.file_io import Schema, VersionedFormat, write_atomically
from arena.world.state import StatsArray
from maps import InputError, Map
from maps.validation import ValidatedModel, normalize_key, read_text

Difficulty = Literal["easy", "even", "ruthless"]
NOVICE_NAMES = ("chick", "duckling", "gosling", "wren", "finch", "sparrow", "robin", "pigeon", "starling", "magpie")
LEARNER_NAME = "owl"
DEFAULT_ALLY = "wolf"

# A level is a position on the ladder, from 0 (weakest) to 1 (strongest).
_INITIAL_LEVEL = 0.25  # among the novices
_LEVEL_STEP = 1 / 8  # decrease for each match that the player loses
_LEVEL_INCREASES = {"easy": _LEVEL_STEP / 3, "even": _LEVEL_STEP}  # for each win; "easy" converges to 3 wins per loss
_LEVEL_OVERSHOOT = 2 * _LEVEL_STEP  # range beyond 0 and 1, so that a streak at either end is still compensated
_GOLDEN_RATIO_CONJUGATE = 0.6180339887  # its multiples modulo 1 are a low-discrepancy sequence
_LEARNER_RUNG_COUNT = 4
_RANKING_MATCH_COUNT = 12  # for each pair of built-in evolved brains
_RANDOM_NOVICE_COUNT = 32
_NOVICE_FRACTION = 0.6  # novices come from this weakest fraction of candidates; the rest overlap the evolved brains
_FIXED_TURRET_NOVICES: list[Chromosome] = [
    ("trigger:sure",),
    ("trigger:eager",),
    ("cruise:wander", "trigger:sure"),
    ("cruise:straight", "walls:bounce", "trigger:sure"),
]
_STYLE_OPPONENTS = ("hunter", "roamer", "sniper", "brawler")  # several, so that one stalemate does not set the style
_STYLE_MATCH_COUNT = 8


def rank_weakest_first(
    brains: Sequence[Brain], match_count: int, seed: int, settings: Settings, game_map: Map
) -> list[int]:
    """Return the indices of `brains` by ascending wins minus losses, in a round robin of `match_count` duels a pair."""
    schedule = Schedule.round_robin(len(brains), match_count, seed)
    outcomes = compute_outcomes(run_matches(GenomeBatch.from_brains(brains), schedule, settings, [game_map]))
    net_wins = np.zeros(len(brains))
    # An outcome (1, 0 or -1) is the first participant's, so it is negated for the second.
    np.add.at(net_wins, schedule.participants, outcomes[..., None] * [1, -1])
    return [int(index) for index in np.argsort(net_wins, kind="stable")]


def build_ladder_brains(candidates: Sequence[Chromosome], settings: Settings, game_map: Map) -> list[Brain]:
    """Return a ladder's brains, weakest first.

    Novices, sampled from `candidates` (weakest first, possibly empty), precede the built-in evolved brains, which are
    ranked on `game_map` under `settings`.
    """
    stride = _NOVICE_FRACTION * len(candidates) / len(NOVICE_NAMES)
    names = NOVICE_NAMES if candidates else ()
    novices = [decode_chromosome(candidates[int(index * stride)]).with_name(name) for index, name in enumerate(names)]
    evolved = [load_brain(name).with_name(name) for name in (*STYLE_EXAMPLES, *EVOLVED_BASELINES)]
    ranking = rank_weakest_first(evolved, _RANKING_MATCH_COUNT, 0, settings, game_map)
    return novices + [evolved[index] for index in ranking]


class OpponentState(ValidatedModel):
    """What an `AdaptiveLadder` saves between sessions, in the file named by `--memory`."""

    ladder: Annotated[tuple[Chromosome, ...], Field(max_length=1000)]  # novice candidates, weakest first
    levels: dict[Difficulty, Annotated[float, Field(ge=-1, le=2)]] = Field(default_factory=dict)
    matches: Annotated[int, Field(ge=0, le=10**12)] = 0  # number played so far, which determines the level's jitter
    learner: OnlineGA

    @classmethod
    def from_seed(cls, seed: int, settings: Settings, game_map: Map) -> Self:
        """Return a new state, with random chromosomes from `seed` ranked by duels on `game_map` under `settings`."""
        config = OnlineGAConfig()
        novices = generate_chromosomes(seed, _RANDOM_NOVICE_COUNT, config.gene_count, get_novice_roles())
        novices += _FIXED_TURRET_NOVICES
        ranking = rank_weakest_first([decode_chromosome(genes) for genes in novices], 2, seed, settings, game_map)
        ladder = tuple(get_expressed_genes(novices[index]) for index in ranking)
        return cls(ladder=ladder, learner=OnlineGA.from_seed(seed, config, settings, game_map))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the JSON file `path`, migrating an older format. Raises `InputError` if it is invalid."""
        remedy = "Correct the file, or move it away to start with a new opponent."
        try:
            stored = json.loads(read_text(path), object_hook=lambda row: {normalize_key(key): row[key] for key in row})
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path}: expected a saved opponent, got invalid JSON ({error})\n{remedy}") from None
        if isinstance(stored, dict):
            OPPONENT_STATE_FORMAT.apply_migrations(stored, stored.pop("version", 1), path)
        try:
            values = _STATE_SCHEMA.decode_record(stored)
            values[_STATE_SCHEMA.fields["learner"]] = _LEARNER_SCHEMA.decode_record(stored["learner"])
        except ValueError as error:
            raise InputError(f"{path}: {error}\n{remedy}") from None
        try:
            return cls.from_mapping(values, path)
        except InputError as error:
            raise InputError(f"{error}\n{remedy}") from None

    def save(self, path: Path) -> None:
        """Atomically replace the file `path` with this state, as JSON."""
        stored = _STATE_SCHEMA.encode_record(self.model_dump())
        stored |= {
            "learner": _LEARNER_SCHEMA.encode_record(stored["learner"]),
            "version": OPPONENT_STATE_FORMAT.version,
        }
        write_atomically(path, json.dumps(stored), overwrite=True)


def _migrate_state_to_2(stored: dict[str, Any]) -> None:
    """Format 1 could omit the match count."""
    stored.setdefault("matches", 0)


OPPONENT_STATE_FORMAT = VersionedFormat([_migrate_state_to_2])
# Each key is the name in the file, and each value the field in the code.
_STATE_SCHEMA = Schema(
    "memory",
    OpponentState.model_fields,
    {"ladder": "ladder", "levels": "levels", "matches": "matches", "learner": "learner"},
)
_LEARNER_SCHEMA = Schema(
    "learner",
    OnlineGA.model_fields,
    {
        "seed": "seed",
        "mutation": "mutation",
        "population": "population",
        "scores": "scores",
        "generation": "generation",
    },
)


class Opponent:
    """An opponent that uses the same `brains` in every match."""

    def __init__(self, brains: Sequence[Brain]) -> None:
        self._brains = list(brains)

    def get_brains(self) -> list[Brain]:
        """Return the brains that the player faces in the next match."""
        return self._brains

    def format_description(self) -> str:
        """Return the text that introduces the next match's opponent."""
        return ", ".join(brain.name for brain in self.get_brains())

    def record_result(self, stats: StatsArray, settings: Settings) -> int:
        """Adapt to a match under `settings` whose `stats` have one record per side, with the player's first.

        Returns the player's outcome: 1 for a win, 0 for a draw and -1 for a loss.
        """
        return int(np.sign(compute_survival_score(stats[0]) - compute_survival_score(stats[1:]).max()))


class Ladder(Opponent):
    """An opponent that picks one of `brains`, ordered weakest first: higher after a player's win, lower after a loss.

    `difficulty` sets the target win rate, and `level`, from 0 to 1, the initial position.
    """

    def __init__(self, brains: Sequence[Brain], difficulty: Difficulty, level: float = 0.5) -> None:
        super().__init__(brains)
        self._difficulty = difficulty
        self._level = level
        self._rung_count = len(brains)
        self._match_count = 0

    @property
    def level_index(self) -> int:
        """The next match's rung. A step spans several rungs, so up to half a step of jitter makes all reachable."""
        jitter = math.remainder(self._match_count * _GOLDEN_RATIO_CONJUGATE, 1) * _LEVEL_STEP
        level = 1 if self._difficulty == "ruthless" else self._level + jitter
        return min(max(int(level * self._rung_count), 0), self._rung_count - 1)

    @property
    def level_names(self) -> list[str]:
        """The opponent's name on each rung. Rungs above the brains belong to the online GA."""
        return [brain.name for brain in self._brains] + [LEARNER_NAME] * (self._rung_count - len(self._brains))

    def get_brains(self) -> list[Brain]:
        """Return the brain on the current rung, as a list of one."""
        return [self._brains[self.level_index]]

    def format_description(self) -> str:
        """Return the current brain's name and rung."""
        return f"{super().format_description()}, level {self.level_index + 1} of {self._rung_count}"

    def record_result(self, stats: StatsArray, settings: Settings) -> int:
        """Return the player's outcome (1, 0 or -1) in `stats` under `settings`, and move the level in its direction."""
        outcome = super().record_result(stats, settings)
        self._match_count += 1
        if self._difficulty != "ruthless":
            change = _LEVEL_INCREASES[self._difficulty] if outcome > 0 else outcome * _LEVEL_STEP
            self._level = min(max(self._level + change, -_LEVEL_OVERSHOOT), 1 + _LEVEL_OVERSHOOT)
        return outcome


class AdaptiveLadder(Ladder):
    """A ladder resumed from `state`, whose top rungs are an online GA that evolves against the player.

    The state is saved to `path`, if given, after each match.
    """

    def __init__(
        self, state: OpponentState, difficulty: Difficulty, path: Path | None, settings: Settings, game_map: Map
    ) -> None:
        level = state.levels.get(difficulty, _INITIAL_LEVEL)
        super().__init__(build_ladder_brains(state.ladder, settings, game_map), difficulty, level)
        self.state = state
        self._path = path
        self._match_count = state.matches
        self._rung_count += _LEARNER_RUNG_COUNT

    @property
    def _is_learning(self) -> bool:
        """Whether the current rung is above the fixed brains, and so belongs to the online GA."""
        return self.level_index >= len(self._brains)

    def get_brains(self) -> list[Brain]:
        """Return the brain on the current rung, which on the top rungs is the online GA's next member."""
        return [self.state.learner.current_brain.with_name(LEARNER_NAME)] if self._is_learning else super().get_brains()

    def format_description(self) -> str:
        """Return the current brain's name and rung, with the online GA's generation on its rungs."""
        suffix = f", learning (gen {self.state.learner.generation})" if self._is_learning else ""
        return super().format_description() + suffix

    def record_result(self, stats: StatsArray, settings: Settings) -> int:
        """Return the player's outcome in the duel `stats` under `settings`, and update and save the level and GA."""
        learner = self.state.learner
        if self._is_learning:
            # `stats` has the player first, and the fitness is that of the first side, so reverse it.
            learner = learner.tell(compute_duel_fitness(stats[::-1], settings))
        outcome = super().record_result(stats, settings)
        levels = self.state.levels | {self._difficulty: self._level}
        self.state = self.state.model_copy(update={"learner": learner, "levels": levels, "matches": self._match_count})
        if self._path:
            self.state.save(self._path)
        return outcome


class Matchup(NamedTuple):
    """The other tanks in a player's match. With `allies`, each brain of `opponent` controls a team of equal size."""

    opponent: Opponent
    allies: Sequence[Brain] = ()

    def start_battle(self, player: Brain, game_map: Map, seed: int, settings: Settings, record: bool = False) -> Battle:
        """Return the next match at tick 0, with `player` at index 0. The other parameters are those of `Battle`."""
        enemies = self.opponent.get_brains()
        # The sides are interleaved: the player, each enemy, the first ally, each enemy again, and so on.
        brains = [brain for teammate in (player, *self.allies) for brain in (teammate, *enemies)]
        teams = [index % (1 + len(enemies)) for index in range(len(brains))] if self.allies else None
        return Battle(brains, game_map, seed, settings, record, teams=teams)

    def record_result(self, match: Battle) -> int:
        """Pass the finished `match` to the opponent, and return the outcome (1, 0 or -1) for the player's side."""
        side_count = len(match.brains) // (1 + len(self.allies))
        return self.opponent.record_result(match.stats[:side_count], match.settings)  # teammates share their result


def describe_play_style(brain: Brain, game_map: Map, settings: Settings) -> str:
    """Return a sentence on how `brain` moves and fires, measured in a few duels on `game_map` under `settings`."""
    stats = []
    for seed, opponent in zip(range(_STYLE_MATCH_COUNT), cycle(map(load_brain, _STYLE_OPPONENTS))):
        match = Battle([brain, opponent], game_map, seed, settings, record=False, full_status=True)
        match.run_ticks()
        stats.append(match.stats[:1])
    metrics = {key: value or 0 for key, value in compute_metrics(np.concatenate(stats)).items()}
    # The thresholds are for the default physics, so the two rates that other physics limit are scaled to it.
    metrics["ground"] *= DEFAULT_SETTINGS.speed / settings.speed
    metrics["shots"] *= settings.reload_time / DEFAULT_SETTINGS.reload_time
    movement = _describe_movement(metrics)
    if not metrics["shots"]:
        return f"{movement}, and holds its fire."
    return f"{movement}, {_describe_shooting(metrics)}, and lands {metrics['accuracy']:.0%} of its shots."


def _describe_movement(metrics: dict[str, float]) -> str:
    """Return a phrase for `moving` (fraction of ticks), `ground` (cells a minute) and `tread_reversals` (a second)."""
    if metrics["moving"] < 0.25:
        return "Lies in wait"
    if metrics["moving"] < 0.65:
        return "Stops and goes"
    if metrics["ground"] < 10:
        return "Circles one spot"
    if metrics["tread_reversals"] > 2.5:
        return "Darts back and forth"
    return "Roams the whole map" if metrics["ground"] > 33 else "Keeps moving"


def _describe_shooting(metrics: dict[str, float]) -> str:
    """Return a phrase for `shots` (a minute), `blind` (fraction with no target) and `range` (mean, in map units)."""
    if metrics["shots"] > 60:
        return "sprays shells"
    if metrics["blind"] > 0.6:
        return "fires blind"
    if metrics["range"] < 150:
        return "fires from close in"
    return "fires from afar" if metrics["range"] > 235 else "fires from middle range"
