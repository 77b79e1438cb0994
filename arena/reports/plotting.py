"""Matplotlib figures in the application's palette, and drawings of maps, tracks and shots."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from arena.matches import Replay
from arena.support import palette
from arena.support.palette import get_lineage_color, get_niche_color, to_css_color
from arena.world.constants import RADIANS_PER_STEP, TICKS_PER_SECOND
from arena.world.state import HIT_TANK
from classifier.jit import BoolArray
from maps import Map

SERIES_COLORS = [
    to_css_color(color)
    for color in (palette.AMBER, palette.BLUE, palette.GREEN, palette.RED, palette.MUTED, palette.TEXT)
]
_TRACK_SECONDS = 15
TRACKS_LEGEND = f"The first {_TRACK_SECONDS} s. Thick lines are tracks; white shots hit, red were blind, grey missed."

_RC_PARAMS: dict[Any, Any] = {
    "figure.facecolor": to_css_color(palette.PANEL),
    "axes.facecolor": to_css_color(palette.BACKGROUND),
    "axes.prop_cycle": cycler(color=SERIES_COLORS),
    "axes.linewidth": 0,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": to_css_color(palette.GRID),
    "legend.frameon": False,
    "font.size": 9,
    "text.color": to_css_color(palette.TEXT),
    "text.parse_math": False,  # a user's name may contain dollar signs
    **dict.fromkeys(["axes.labelcolor", "xtick.color", "ytick.color"], to_css_color(palette.MUTED)),
}


class FigureGrid:
    """A figure and its axes, in row-major order. `png` is set when the `with` block that created it ends."""

    axes: list[Axes]
    figure: Figure
    png: bytes


@contextmanager
def create_figure_grid(axes_count: int, max_columns: int, axes_size: tuple[float, float]) -> Iterator[FigureGrid]:
    """Yield a figure of `axes_count` axes in up to `max_columns` columns. `axes_size` is (width, height) in inches."""
    column_count = min(axes_count, max_columns)
    row_count = math.ceil(axes_count / column_count)
    grid = FigureGrid()
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        grid.figure = Figure((axes_size[0] * column_count, axes_size[1] * row_count), layout="constrained")
        grid.axes = [grid.figure.add_subplot(row_count, column_count, index + 1) for index in range(axes_count)]
        yield grid
        for axes in grid.axes:
            _mark_isolated_points(axes)
        buffer = io.BytesIO()
        grid.figure.savefig(buffer, format="png", dpi=110)
    grid.png = buffer.getvalue()


def _find_isolated_points(values: ArrayLike) -> BoolArray:
    """Return whether each of `values` is finite and has no finite neighbor, so that no line segment shows it."""
    is_finite = np.pad(np.isfinite(np.asarray(values, float)), 1)
    return np.asarray(is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:])


def _mark_isolated_points(axes: Axes) -> None:
    """Add a marker to each point of a line in `axes` that has no finite neighbor, and so would be invisible."""
    for line in axes.lines:
        if line.get_marker() == "None" and (is_isolated := _find_isolated_points(line.get_ydata(orig=False))).any():
            line.set(marker="o", markersize=3.5, markevery=is_isolated.tolist(), clip_on=False)


def draw_stacked_areas(
    axes: Axes, xs: Sequence[int], layers: Any, colors: Sequence[str], alpha: float = 1
) -> list[Any]:
    """Stack `layers` (len(colors), len(xs)) on `axes`, and return their artists. An isolated x is drawn as a bar."""
    tops = np.cumsum(layers, axis=0)
    for index in np.flatnonzero(_find_isolated_points(tops[-1])).tolist():
        axes.vlines([xs[index]] * len(tops), [0, *tops[:-1, index]], tops[:, index], colors, linewidth=6, alpha=alpha)
    return list(axes.stackplot(xs, layers, colors=colors, alpha=alpha, linewidth=0))


def draw_map(axes: Axes, game_map: Map) -> None:
    """Draw the solids and walls of `game_map` on `axes`, in world units with y pointing down."""
    axes.set(xlim=(0, game_map.width), ylim=(game_map.height, 0), aspect="equal", xticks=[], yticks=[])
    if game_map.grid:
        colormap = ListedColormap([to_css_color(palette.BACKGROUND), to_css_color(palette.SOLID)])
        axes.imshow(game_map.solid_cells, colormap, extent=(0, game_map.width, game_map.height, 0))
    axes.add_collection(PolyCollection(game_map.solids, facecolors=to_css_color(palette.SOLID)))
    walls = list(game_map.segments.reshape(-1, 2, 2))
    wall_width = 0.3 if game_map.grid else 1.2
    axes.add_collection(LineCollection(walls, colors=to_css_color(palette.WALL), linewidths=wall_width))


def draw_tracks(axes: Axes, replay: Replay) -> None:
    """Draw the map of `replay` on `axes`, with the tanks' paths and shots during the first `_TRACK_SECONDS`."""
    draw_map(axes, replay.game_map)
    tick_count = _TRACK_SECONDS * TICKS_PER_SECOND
    shots = replay.frames.shots[replay.frames.shots["tick"] < tick_count]
    starts = np.column_stack([shots["x"], shots["y"]])
    angles = shots["angle"] * RADIANS_PER_STEP
    ends = starts + np.column_stack([np.cos(angles), np.sin(angles)]) * shots["distance"][:, None]
    miss_colors = np.where(shots["blind"], to_css_color(palette.RED), to_css_color(palette.MUTED))
    shot_colors = np.where(shots["collision_type"] == HIT_TANK, "white", miss_colors)
    segments = list(np.stack([starts, ends], axis=1))
    axes.add_collection(LineCollection(segments, colors=shot_colors, linewidths=0.6, alpha=0.55))
    poses = replay.frames.poses[:tick_count]
    groups = replay.niche_indices or replay.teams
    for entity_id in np.unique(poses["entity_id"]).tolist():
        path = poses[(poses["entity_id"] == entity_id) & poses["alive"]]
        color = to_css_color(get_niche_color(groups[entity_id]) if groups else get_lineage_color(entity_id))
        axes.plot(path["x"], path["y"], color=color, linewidth=1.8)
        axes.plot(path["x"][-1:], path["y"][-1:], "o", color=color, markersize=6)


def plot_tracks(titled_replays: Sequence[tuple[str, Replay]]) -> bytes:
    """Return a PNG with the tracks of each (title, replay) in `titled_replays`."""
    with create_figure_grid(len(titled_replays), 3, (4, 3.6)) as grid:
        for axes, (title, replay) in zip(grid.axes, titled_replays, strict=True):
            draw_tracks(axes, replay)
            axes.set_title(title)
        font_size = 9 if len(titled_replays) > 1 else 6
        grid.figure.supxlabel(TRACKS_LEGEND, fontsize=font_size, color=to_css_color(palette.MUTED))
    return grid.png
