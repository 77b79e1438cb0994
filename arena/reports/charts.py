"""Charts of commands' results: the margins and positions of a series of duels, and learning curves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from arena.adaptation.online_ga import MOVING_AVERAGE_WINDOW, LearningCurves, compute_moving_average
from arena.brains import Brain
from arena.experiments.staged_trees import StageResult
from arena.matches.battles import battle, expand_to_teams
from arena.matches.duels import MARGIN_LABELS, DuelResult
from arena.reports import plotting
from arena.settings import Settings
from arena.support import palette
from arena.support.file_io import format_csv
from arena.support.palette import to_css_color
from classifier.jit import PointArray
from maps import Map

_CLUSTER_COUNT = 5
_SAMPLED_GAME_COUNT = 30
_MAX_PLOTTED_POINTS = 1500


class PositionSamples(NamedTuple):
    positions: PointArray  # (n, 2), on every tick alive
    firing_positions: PointArray  # (m, 2), at every shot


def sample_positions(
    brain: Brain, opponents: list[Brain], game_map: Map, settings: Settings, seed: int
) -> PositionSamples:
    """Return where the tanks of `brain` were, in duels on `game_map` that cycle through `opponents` from `seed`."""
    positions = []
    firing_positions = []
    for game_index in range(_SAMPLED_GAME_COUNT):
        participants = expand_to_teams([brain, opponents[game_index % len(opponents)]], settings)
        frames = battle(participants, game_map, seed + game_index, True, settings).frames
        own_positions = frames.position[:, ::2]  # the two teams alternate
        positions.append(own_positions[frames.alive[:, ::2]])
        firing_positions.append(own_positions[frames.fired[:, ::2]])
    return PositionSamples(np.vstack(positions), np.vstack(firing_positions))


def _draw_clusters(axes: Axes, game_map: Map, points: PointArray, title: str) -> None:
    """Draw `points` (n, 2) over `game_map`, colored by k-means cluster, with each cluster's fraction at its center."""
    from scipy.cluster.vq import kmeans, vq  # a slow import, which the learning curves do not need

    plotting.draw_map(axes, game_map)
    axes.set_title(title)
    if not len(points):
        return
    points = points[:: math.ceil(len(points) / _MAX_PLOTTED_POINTS)]
    centers, _ = kmeans(points, min(_CLUSTER_COUNT, len(points)), iter=5, seed=0)
    cluster_indices, _ = vq(points, centers)
    colors = np.take(plotting.SERIES_COLORS, cluster_indices)
    axes.scatter(points[:, 0], points[:, 1], s=5, c=colors, alpha=0.6, linewidths=0)
    fractions = np.bincount(cluster_indices, minlength=len(centers)) / len(points)
    label_box = {"boxstyle": "round", "facecolor": "black", "alpha": 0.7, "linewidth": 0}
    for (x, y), fraction in zip(centers, fractions, strict=True):
        axes.text(x, y, f"{fraction:.0%}", ha="center", va="center", weight="bold", bbox=label_box)


def plot_duel_summary(name: str, result: DuelResult, samples: PositionSamples, game_map: Map) -> bytes:
    """Return a PNG of the margins in `result` for the brain `name`, beside its position `samples` on `game_map`."""
    with plotting.create_figure_grid(3, 3, (4, 3.4)) as grid:
        margin_axes, position_axes, firing_axes = grid.axes
        xs = np.arange(len(MARGIN_LABELS))
        win_counts, loss_counts = result.margin_histograms
        margin_axes.bar(xs - 0.2, win_counts, 0.4, label="won", color=plotting.SERIES_COLORS[2])
        margin_axes.bar(xs + 0.2, loss_counts, 0.4, label="lost", color=plotting.SERIES_COLORS[3])
        margin_axes.set_xticks(xs, MARGIN_LABELS)
        margin_axes.set(title=f"{len(result.stats):,} duels of {name[:20]}", xlabel="margin, in hits")
        margin_axes.legend()
        _draw_clusters(position_axes, game_map, samples.positions, f"Where it stood, in {_SAMPLED_GAME_COUNT} more")
        _draw_clusters(firing_axes, game_map, samples.firing_positions, "Where it fired from")
    return grid.png


type CurvesByOpponent = Mapping[str, Sequence[LearningCurves]]  # each value is in the order of `_ARM_NAMES`

_ARM_NAMES = ("learner", "without selection")
_FITNESS_LABELS = {
    "scouting": "share of time in sight",
    "attack": "share of possible hits dealt",
    "defence": "share of hits traded",
    "timings": "hits dealt less hits taken",
}


def format_adaptation_csv(curves_by_opponent: CurvesByOpponent) -> str:
    """Return CSV text with a row for each opponent, arm and match of `curves_by_opponent`."""
    rows = (
        [opponent, arm, match_number, *values]
        for opponent, arm_curves in curves_by_opponent.items()
        for arm, curves in zip(_ARM_NAMES, arm_curves, strict=True)
        for match_number, values in enumerate(
            zip(curves.won.mean(axis=0), compute_moving_average(curves.fitness), strict=True), 1
        )
    )
    return format_csv(["opponent", "arm", "match", "win_rate", "moving_average_fitness"], rows)


def plot_adaptation_curves(curves_by_opponent: CurvesByOpponent, second_opponent: str | None) -> bytes:
    """Return a PNG with a chart for each of `curves_by_opponent`. Any `second_opponent` took over halfway."""
    chart_count = len(curves_by_opponent)
    with plotting.create_figure_grid(chart_count, 3, (4, 3) if chart_count > 1 else (7, 3.6)) as grid:
        for axes, (opponent, arm_curves) in zip(grid.axes, curves_by_opponent.items(), strict=True):
            xs = range(1, arm_curves[0].won.shape[1] + 1)
            for arm, curves, color in zip(_ARM_NAMES, arm_curves, plotting.SERIES_COLORS, strict=False):
                axes.plot(xs, compute_moving_average(curves.won), color=color, label=f"wins, {arm}")
                axes.plot(xs, compute_moving_average(curves.fitness), ":", color=color, label=f"fitness, {arm}")
            axes.locator_params("x", integer=True)
            title = f"Against {opponent[-30:]}"
            if second_opponent:
                axes.axvline(len(xs) // 2 + 0.5, color=to_css_color(palette.MUTED), linewidth=1)
                title += f", then {second_opponent[-30:]}"
            axes.set(title=title, xlabel="match", ylabel=f"mean of {MOVING_AVERAGE_WINDOW} matches", ylim=(0, 1))
        grid.figure.legend(handles=grid.axes[0].lines[: 2 * len(_ARM_NAMES)], loc="outside lower center", ncols=2)
    return grid.png


def plot_stage_curves(stages: Sequence[StageResult]) -> bytes:
    """Return a PNG of the mean fitness by generation in each of `stages`."""
    with plotting.create_figure_grid(len(stages), 4, (3.2, 2.7)) as grid:
        for index, (axes, stage) in enumerate(zip(grid.axes, stages, strict=True)):
            axes.plot(stage.generation_numbers, stage.mean_fitness, color=plotting.SERIES_COLORS[index])
            title = f"{index + 1}. {stage.goal.title()}"
            axes.set(title=title, xlabel="generation", ylabel=_FITNESS_LABELS[stage.goal])
    return grid.png
