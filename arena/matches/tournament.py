"""Tournaments: round-robin or melee schedules, standings with ratings, and replays of the notable matches."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.matches.battles import expand_to_teams
from arena.matches.duels import MAX_GAMES
from arena.matches.ratings import fit_ratings
from arena.matches.recording import pick_most_interesting, record_match
from arena.matches.replay import Replay
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.matches.stats import compute_survival_score
from arena.settings import Settings
from arena.settings.model import MAX_TANKS, MAX_TEAMS
from classifier.jit import FloatArray, IndexArray, IntArray
from maps import InputError, Map

MAX_ENTRANTS = 1000
_TANKS_PER_TASK = 4000  # summed over matches; about 0.5 s of work
_Z_95 = 1.96  # half-width of a 95% interval, in standard deviations
_TANKS_PER_HIGHLIGHT = 64  # candidates for a highlight are recorded until their tanks total this


class Standing(NamedTuple):
    """One entrant's row in the standings. The fields after `entrant_index` are JSON and CSV keys."""

    entrant_index: int
    rating: float
    uncertainty: float  # one standard deviation
    wins: int  # a melee counts one for each opponent that the entrant outlived
    draws: int
    losses: int
    rating_low: float  # bounds of the 95% interval
    rating_high: float


class TournamentResult(NamedTuple):
    """A finished tournament. Entrant indices refer to `brains`."""

    brains: Sequence[Brain]
    schedule: Schedule
    survival_scores: FloatArray  # in the shape and order of `schedule.participants`
    standings: Sequence[Standing]
    map_rotation: Sequence[Map]
    seed: int
    settings: Settings


class Highlight(NamedTuple):
    match_index: int
    caption: str
    replay: Replay


def get_canonical_order(entrants: Sequence[Brain]) -> list[int]:
    """Return the indices of `entrants` sorted by content, so that the order of the input changes no match."""
    keys = [
        (brain.suffix, brain.signal_genes.tobytes(), repr((brain.radar, brain.matching)), brain.name)
        for brain in entrants
    ]
    return sorted(range(len(entrants)), key=keys.__getitem__)


def get_melee_size(settings: Settings) -> int:
    """Return the maximum number of entrants in one melee under `settings`, where each entrant is a whole team."""
    return min(settings.tanks, MAX_TEAMS, MAX_TANKS // settings.team_size) if settings.team_size > 1 else settings.tanks


def schedule_round_robin(entrant_count: int, match_count: int, seed: int = 0, map_count: int = 1) -> Schedule:
    """Return a flat schedule of `match_count` duels for each pair of `entrant_count` entrants.

    Match seeds are derived from `seed`, and consecutive seeds cycle through `map_count` maps.
    """
    _check_size(entrant_count, math.comb(entrant_count, 2) * match_count)
    return _cycle_maps(Schedule.round_robin(entrant_count, match_count, seed), map_count)


def schedule_melees(entrant_count: int, match_count: int, melee_size: int, seed: int, map_count: int = 1) -> Schedule:
    """Return a flat schedule of at least `match_count` melees for each of `entrant_count` entrants.

    Groups of up to `melee_size` are drawn at random from `seed`. Consecutive seeds cycle through `map_count` maps.
    """
    side_count = min(melee_size, entrant_count)
    group_count = math.ceil(entrant_count / side_count)
    shuffle_count = -(-match_count // side_count)  # rounded up; a group plays once in each rotation of its sides
    _check_size(entrant_count, group_count * shuffle_count * math.comb(side_count, 2))
    shuffles = np.argsort(derive_seeds(seed, shuffle_count * entrant_count, 1).reshape(shuffle_count, entrant_count))
    # Cut each random permutation into groups. The last group wraps around to the first entrants.
    groups = shuffles[:, np.arange(group_count * side_count) % entrant_count].reshape(-1, side_count)
    return _cycle_maps(Schedule.from_groups(groups, side_count, seed), map_count)


def _check_size(entrant_count: int, game_count: int) -> None:
    if not 2 <= entrant_count <= MAX_ENTRANTS:
        raise InputError(f"a tournament requires from 2 to {MAX_ENTRANTS:,} brains, got {entrant_count}")
    if game_count > MAX_GAMES:
        raise InputError(f"a tournament allows at most {MAX_GAMES:,} games in total, got {game_count:,}; lower --games")


def _cycle_maps(schedule: Schedule, map_count: int) -> Schedule:
    """Return `schedule` flattened, with consecutive seeds cycling through `map_count` maps."""
    participants = schedule.participants.reshape(-1, schedule.side_count)
    map_indices = schedule.seed_indices.ravel() % map_count
    return Schedule(participants, schedule.seeds.ravel(), map_indices, schedule.rotations.ravel())


def run_schedule(
    genomes: GenomeBatch, schedule: Schedule, settings: Settings, maps: Sequence[Map], executor: Executor
) -> Iterator[tuple[IndexArray, FloatArray]]:
    """Run the flat `schedule` like `run_matches`, but as single-threaded tasks on `executor`, each with one map.

    Yields each task's match indices and its survival scores, (len(indices), side_count), in order of submission.
    """
    tasks = []
    for map_index, game_map in enumerate(maps):
        match_indices = np.flatnonzero(schedule.map_indices == map_index)
        task_count = 1 + len(match_indices) * schedule.side_count * settings.team_size // _TANKS_PER_TASK
        for indices in np.array_split(match_indices, task_count):
            batch = Schedule(schedule.participants[indices], schedule.seeds[indices], 0, schedule.rotations[indices])
            tasks.append((indices, executor.submit(_score_matches, genomes, batch, settings, game_map)))
    return ((indices, future.result()) for indices, future in tasks)


def _score_matches(genomes: GenomeBatch, schedule: Schedule, settings: Settings, game_map: Map) -> FloatArray:
    return np.asarray(compute_survival_score(run_matches(genomes, schedule, settings, [game_map], thread_count=1)))


def count_pairwise_results(
    entrant_count: int, participants: IndexArray, scores: FloatArray
) -> tuple[IntArray, IntArray]:
    """Count results from `participants` and their survival `scores`, both (match_count, side_count).

    Returns two (entrant_count, entrant_count) matrices: how often the row outlived the column, and how often they met.
    """
    wins, meetings = np.zeros((2, entrant_count * entrant_count), np.int64)
    for side in range(participants.shape[1]):
        pair_indices = participants[:, side, None] * entrant_count + participants
        np.add.at(wins, pair_indices[scores[:, side, None] > scores], 1)
        np.add.at(meetings, pair_indices[participants[:, side, None] != participants], 1)
    return wins.reshape(entrant_count, entrant_count), meetings.reshape(entrant_count, entrant_count)


def compute_standings(schedule: Schedule, scores: FloatArray, wins: IntArray, meetings: IntArray) -> list[Standing]:
    """Return the standings, best first, from the flat `schedule` and its survival `scores`.

    `wins` and `meetings` are the matrices from `count_pairwise_results`.
    """
    means, deviations = fit_ratings(schedule, scores, wins, meetings)
    margins = _Z_95 * deviations
    # Rounding removes the optimizer's noise, so that equal records get equal ratings.
    ratings = np.column_stack([means, deviations, means - margins, means + margins]).round(3).tolist()
    # Each entrant's wins, draws and losses.
    records = np.column_stack([wins.sum(axis=1), (meetings - wins - wins.T).sum(axis=1), wins.sum(axis=0)]).tolist()
    standings = [
        Standing._make([index, rating, deviation, *records[index], low, high])
        for index, (rating, deviation, low, high) in enumerate(ratings)
    ]
    return sorted(standings, key=lambda standing: (-standing.rating, standing.losses - standing.wins))


def record_highlights(result: TournamentResult) -> list[Highlight]:
    """Record up to three matches of `result`: the winner's best win, the biggest upset and a hard fight."""
    schedule = result.schedule
    players = np.take_along_axis(schedule.participants, schedule.player_order, axis=1)
    scores = np.take_along_axis(result.survival_scores, schedule.player_order, axis=1)
    # `players`, `scores` and `ratings` are (match, side). Standings sort by entrant index.
    ratings = np.array([standing.rating for standing in sorted(result.standings)])[players]
    is_winner = scores == scores.max(axis=1, keepdims=True)
    is_decided = is_winner.sum(axis=1) == 1
    winners = players[np.arange(len(players)), is_winner.argmax(axis=1)]
    best_loser_ratings = np.where(is_winner, -np.inf, ratings).max(axis=1)
    upset_sizes = best_loser_ratings - np.where(is_winner, ratings, -np.inf).max(axis=1)
    categories = {  # title: the eligible matches, and their priorities
        "The winner at work": (is_decided & (winners == result.standings[0].entrant_index), best_loser_ratings),
        "The biggest upset": (is_decided & (upset_sizes > 0), upset_sizes),
        "A hard fight": (np.ones(len(players), bool), ratings.min(axis=1)),
    }
    candidate_count = math.ceil(_TANKS_PER_HIGHLIGHT / (schedule.side_count * result.settings.team_size))

    def record_candidate(index: int, title: str) -> Replay:
        brains = expand_to_teams([result.brains[entrant] for entrant in players[index]], result.settings)
        game_map = result.map_rotation[schedule.map_indices[index]]
        return record_match(brains, game_map, int(schedule.seeds[index]), result.settings, title)

    highlights: list[Highlight] = []
    for title, (is_eligible, priorities) in categories.items():
        is_eligible[[highlight.match_index for highlight in highlights]] = False
        candidates = np.flatnonzero(is_eligible)
        candidates = candidates[np.argsort(-priorities[candidates], kind="stable")]
        if priorities is upset_sizes:  # only the matches tied for the biggest upset qualify
            candidates = candidates[priorities[candidates] == priorities[candidates[:1]]]
        if len(candidates):
            recorded = {record_candidate(index, title): index for index in candidates[:candidate_count].tolist()}
            replay = pick_most_interesting(recorded, _score_exchange)
            best = recorded[replay]
            names = [result.brains[entrant].name for entrant in players[best, np.argsort(-scores[best], kind="stable")]]
            highlights.append(Highlight(best, _format_caption(names, is_decided[best]), replay))
    return highlights


def _score_exchange(replay: Replay) -> float:
    """Sum the square roots of each tank's hits taken, so that an even exchange outscores a one-sided match."""
    return float(np.sqrt(replay.stats["wounds"]).sum())


def _format_caption(ranked_names: list[str], is_decided: bool) -> str:
    suffix = f", ahead of {len(ranked_names) - 2} more" if len(ranked_names) > 2 else ""
    return f"{ranked_names[0]} {'beats' if is_decided else 'draws with'} {ranked_names[1]}{suffix}"
