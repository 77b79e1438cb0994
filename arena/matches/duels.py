"""Duels: matches between two sides, in which each seed is played twice with the spawn positions swapped."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import maps
from arena.brains import SCRIPTED_BASELINES, Brain, GenomeBatch, load_brain
from arena.matches.battles import PlayerSource, battle, load_player
from arena.matches.metrics import build_metric_table
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.matches.stats import compute_survival_score, merge_team_stats, sum_stats
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import check_settings_and_seed
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import IntArray, RecordArray
from maps import InputError, Map

MAX_GAMES = 1_000_000
MARGIN_LABELS = ("0–2", "3–4", "5–6", "7–8", "9+")  # bins of the difference in hits taken between winner and loser
_MARGIN_BIN_EDGES = (3, 5, 7, 9)
_MAX_BATCH_MATCHES = 2**16  # bounds the memory that `evaluate` uses for stats


def compute_outcomes(stats: StatsArray) -> IntArray:
    """For each duel in `stats`, (..., 2), return 1 if the first side won, 0 for a draw and -1 if it lost."""
    return np.asarray(np.sign(compute_survival_score(stats[..., 0]) - compute_survival_score(stats[..., 1])))


def check_game_count(game_count: int) -> None:
    """Raise `InputError` unless `game_count` is from 1 to `MAX_GAMES`."""
    if not 1 <= game_count <= MAX_GAMES:
        raise InputError(f"games must be from 1 to {MAX_GAMES:,}, got {game_count}")


@dataclass(frozen=True)
class DuelResult:
    """The matches between two players. Wins and losses are those of the first player."""

    stats: StatsArray  # (match_count, 2): the first player's, then the second's
    team_size: int = 1

    @property
    def wins(self) -> int:
        """The number of matches that the first player won."""
        return int((compute_outcomes(self.stats) > 0).sum())

    @property
    def draws(self) -> int:
        """The number of drawn matches."""
        return int((compute_outcomes(self.stats) == 0).sum())

    @property
    def losses(self) -> int:
        """The number of matches that the first player lost."""
        return int((compute_outcomes(self.stats) < 0).sum())

    @property
    def margin_histograms(self) -> tuple[list[int], list[int]]:
        """The counts of wins and of losses in each bin of `MARGIN_LABELS`. Margins are divided by the team size."""
        margins = abs(self.stats["wounds"][:, 0] - self.stats["wounds"][:, 1])
        bins = np.digitize(margins / self.team_size, _MARGIN_BIN_EDGES)
        outcomes = compute_outcomes(self.stats)
        wins, losses = (np.bincount(bins[outcomes == outcome], minlength=len(MARGIN_LABELS)) for outcome in (1, -1))
        return wins.tolist(), losses.tolist()


def duel(
    first: PlayerSource,
    second: PlayerSource,
    games: int = 100,
    map: Map | str | Path = maps.DEFAULT_MAP,
    seed: int = 0,
    settings: Settings = DEFAULT_SETTINGS,
    threads: int | None = None,
) -> DuelResult:
    """Run `games` duels between `first` and `second` on `map`, with match seeds derived from `seed`.

    Each player is a brain, its name or path, or a policy function, and controls `settings.team_size` tanks.
    Duels between two brains run on up to `threads` threads (default: one for each core).
    """
    check_game_count(games)
    check_settings_and_seed(settings, seed)
    players = [load_player(first), load_player(second)]
    game_map = maps.load(map)
    schedule = Schedule.from_groups([0, 1], games, int(seed))
    brains = [player for player in players if isinstance(player, Brain)]
    if len(brains) == len(players):
        stats = run_matches(GenomeBatch.from_brains(brains), schedule, settings, [game_map], threads)
    else:
        stats = np.zeros((games, 2), STATS_DTYPE)
        for match_stats, sides, match_seed in zip(stats, schedule.player_order, schedule.seeds, strict=True):
            match = battle(
                [players[side] for side in sides] * settings.team_size, game_map, match_seed, False, settings
            )
            # The teams' tanks are interleaved, so the transpose has shape (side, team_size).
            match_stats[sides] = merge_team_stats(match.stats.reshape(-1, 2).T)
    return DuelResult(stats, settings.team_size)


def evaluate(
    brains: Iterable[Brain | str | Path],
    against: Iterable[Brain | str | Path] = SCRIPTED_BASELINES,
    games: int = 20,
    map: Map | str | Path = maps.DEFAULT_MAP,
    seed: int = 0,
    settings: Settings = DEFAULT_SETTINGS,
    threads: int | None = None,
) -> RecordArray:
    """Run `games` duels for each of `brains` against each of `against`. The other parameters are those of `duel`.

    Returns a record for each brain, with its wins, draws, losses and metrics. Each pair plays the same matches as
    `duel` does with this `seed`.
    """
    entrants = _load_brains(brains)
    opponents = _load_brains(against)
    game_map = maps.load(map)
    check_game_count(games)
    check_settings_and_seed(settings, seed)
    if not opponents:
        raise InputError("against must contain at least one opponent, got 0")
    genomes = GenomeBatch.from_brains([*opponents, *entrants])
    seeds = derive_seeds(seed, math.ceil(games / 2))
    batch_count = min(1 + len(entrants) * len(opponents) * games // _MAX_BATCH_MATCHES, len(entrants) or 1)
    tables = []
    for batch in np.array_split(np.arange(len(opponents), genomes.size), batch_count):
        schedule = Schedule.cross(batch, np.arange(len(opponents)), games, seeds)
        stats = run_matches(genomes, schedule, settings, [game_map], threads)
        wins, draws, losses = ((compute_outcomes(stats) == outcome).sum(axis=(1, 2)) for outcome in (1, 0, -1))
        tables.append(build_metric_table(sum_stats(stats[..., 0], (1, 2)), wins=wins, draws=draws, losses=losses))
    return np.concatenate(tables)


def _load_brains(sources: Iterable[Brain | str | Path]) -> list[Brain]:
    return [load_brain(source) for source in ([sources] if isinstance(sources, Brain | str | Path) else sources)]
