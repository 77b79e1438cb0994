"""A tournament's report, as one self-contained HTML page."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arena.experiments.explaining import explain
from arena.experiments.explaining.tracing import ROLLOUT_MAPS
from arena.matches.tournament import TournamentResult, record_highlights
from arena.reports import pages
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.variants import describe_settings, find_variant_name
from arena.support.palette import BACKGROUND, GREEN, RAISED_PANEL, RED, mix_colors, to_css_color
from classifier.jit import IntArray

_MAX_DETAILED_ENTRANTS = 40  # each has an explanation, and up to this many have their own row in the matrix
_MAX_MATRIX_BINS = 16  # for more entrants than that
_CLIP_SECONDS = 30


class _MatrixRow(NamedTuple):
    rank_label: str
    name: str  # empty for a bin of several entrants
    cells: list[tuple[str, str]]  # formatted win rate and CSS color


def render_tournament_report(
    result: TournamentResult,
    paths: Sequence[str],
    win_counts: IntArray,
    game_counts: IntArray,
    skipped: Mapping[str, str],
    is_melee: bool,
    rule_limit: int | None,
) -> str:
    """Return the HTML report of `result`. `skipped` maps each unreadable file to its error message.

    The entrants' `paths` (n,) and the pairwise `win_counts` and `game_counts` (n, n) are in the order of the standings.
    """
    standings = result.standings
    brains = [result.brains[standing.entrant_index] for standing in standings]
    # Without teams, rollouts include free-for-alls, for which a map that was made for duels may be too small.
    rollout_maps = ROLLOUT_MAPS if result.settings.team_size == 1 else result.map_rotation
    return pages.render_page(
        "tournament.html",
        entrants=list(zip(brains, paths, standings, strict=True)),
        winner_count=sum(standing.rating == standings[0].rating for standing in standings),
        min_rating=min(standing.rating_low for standing in standings),
        max_rating=max(standing.rating_high for standing in standings),
        game_count=len(result.survival_scores),
        is_melee=is_melee,
        team_size=result.settings.team_size,
        map_names=[game_map.name for game_map in result.map_rotation],
        settings=_describe_world(result.settings),
        rule_limit=rule_limit,
        seed=result.seed,
        skipped=skipped,
        matrix=_build_matrix([brain.name for brain in brains], win_counts, game_counts),
        clips=[
            pages.encode_clip(highlight.replay, highlight.caption, _CLIP_SECONDS, keep_end=True)
            for highlight in record_highlights(result)
        ],
        explanations=[
            explain(brain, result.settings, rollout_maps, weighed=False) for brain in brains[:_MAX_DETAILED_ENTRANTS]
        ],
    )


def _build_matrix(names: Sequence[str], win_counts: IntArray, game_counts: IntArray) -> list[_MatrixRow]:
    """Return the head-to-head matrix. Many entrants are binned by rank, since theirs would be huge and sparse."""
    bin_size = 1 if len(names) <= _MAX_DETAILED_ENTRANTS else math.ceil(len(names) / _MAX_MATRIX_BINS)
    starts = np.arange(0, len(names), bin_size)
    # Sum the rows and then the columns of each bin.
    wins = np.add.reduceat(np.add.reduceat(win_counts, starts), starts, axis=1)
    games = np.add.reduceat(np.add.reduceat(game_counts, starts), starts, axis=1)
    rows = []
    for index, (start, end) in enumerate(pairwise([*starts.tolist(), len(names)])):
        cells = [
            _format_cell(*map(int, counts)) for counts in zip(wins[index], wins[:, index], games[index], strict=True)
        ]
        is_single = end - start == 1
        rows.append(
            _MatrixRow(f"{end}", names[start], cells) if is_single else _MatrixRow(f"{start + 1}–{end}", "", cells)
        )
    return rows


def _format_cell(win_count: int, loss_count: int, game_count: int) -> tuple[str, str]:
    """Return the win rate as text, and a CSS color from red (all lost) to green (all won)."""
    if not game_count:
        return "–", to_css_color(BACKGROUND)
    lead = (win_count - loss_count) / game_count
    color = mix_colors(RAISED_PANEL, GREEN if lead > 0 else RED, abs(lead) / 2)
    return f"{win_count / game_count:.0%}", to_css_color(color)


def _describe_world(settings: Settings) -> str:
    """Describe `settings` without `population`, which a tournament does not use."""
    return find_variant_name(settings) or describe_settings(
        settings.model_copy(update={"population": DEFAULT_SETTINGS.population})
    )
