"""The Energy tab: the current distribution of energy, the selected tank's ledger, and charts of the run's economy."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, pairwise

from pygame import FRect

from arena.matches.energy import compute_free_energy, compute_ledger, compute_total_energy, format_energy_label
from arena.rendering.scene import Scene
from arena.support.palette import BACKGROUND, ENERGY_COLORS, FAINT, MUTED, TEXT, WHITE, mix_colors
from arena.viewer.plots import TimeSeriesPlot, layout_energy_charts
from arena.viewer.run_model import RunModel
from arena.viewer.view import ViewState
from arena.viewer.widgets import Canvas, split_rect
from arena.world.config import SENSOR_MASKS, build_world_config
from arena.world.constants import LIFE_PER_SECOND

_ROW_HEIGHT = 17
_DISTRIBUTION_HEIGHT = 66
_LEDGER_HEIGHT = 72 + len(SENSOR_MASKS) * _ROW_HEIGHT  # the column of sensors is the longer of the two
_MAX_SEGMENT_COUNT = 32  # more tanks than this share one segment of the distribution

_get_cached_ledger = lru_cache(maxsize=1)(compute_ledger)


class EnergyPanel:
    """The Energy tab. It has charts only if there is a run."""

    def __init__(self, run_model: RunModel | None, view: ViewState) -> None:
        self._run_model = run_model
        self._view = view
        self._plot = TimeSeriesPlot(layout_energy_charts, view.select_change, interval_seconds=0.08)

    def draw(self, canvas: Canvas, scene: Scene, rect: FRect) -> None:
        """Draw the tab for `scene` in `rect`."""
        y = rect.y
        if build_world_config(scene.replay.settings).conserves_energy:
            _draw_distribution(canvas, self._view, scene, rect)
            y += _DISTRIBUTION_HEIGHT
        player_index = self._view.selected_index
        ledger_rect = FRect(rect.x - 4, y, rect.width + 8, 30 if player_index is None else _LEDGER_HEIGHT)
        canvas.draw_rect(ledger_rect, BACKGROUND)
        if player_index is None:
            canvas.draw_placeholder("Click a tank to see what it earns and spends.", ledger_rect, 12)
        else:
            _draw_ledger(canvas, scene, player_index, ledger_rect.inflate(-20, -12))
        if self._run_model:
            top = ledger_rect.bottom + 4
            self._plot.draw(canvas, self._run_model, rect.move_to(y=top, height=rect.bottom - top))


def _draw_distribution(canvas: Canvas, view: ViewState, scene: Scene, rect: FRect) -> None:
    """Draw all the energy in `scene` as one bar: a clickable segment for each living tank, then the free energy."""
    total = max(compute_total_energy(scene.replay), 1)
    free = int(compute_free_energy(scene.replay, scene.frame_index))
    bar = rect.move_to(y=rect.y + 20, height=18)
    color = ENERGY_COLORS["pool"]
    canvas.draw_text(f"Tanks {1 - free / total:.0%}", bar.x, rect.y + 7, 13, bold=True)
    canvas.draw_text(f"Free pool {free / total:.0%}", bar.right, rect.y + 7, 13, color, bold=True, anchor="midright")
    canvas.draw_rect(bar, mix_colors(BACKGROUND, color, 0.3), 3)
    canvas.draw_rect(bar, color, 3, outline=1)
    has_segments = len(scene.poses) <= _MAX_SEGMENT_COUNT
    canvas.draw_rect(bar.move_to(width=bar.width * (1 - free / total)), BACKGROUND if has_segments else MUTED, 0)
    x = bar.x
    for player_index in scene.get_alive_indices() if has_segments else ():
        segment = bar.move_to(x=x, width=bar.width * int(scene.poses["life"][player_index]) / total)
        is_hovered = view.add_tank_region(canvas, segment, player_index)
        segment_color = mix_colors(scene.get_color(player_index), WHITE, 0.3 if is_hovered else 0)
        canvas.draw_rect(segment.move_to(width=max(segment.width - 1, 1)), segment_color, 2)
        if player_index == view.selected_index:
            canvas.draw_rect(segment.inflate(1, 4), WHITE, 3, outline=2)
        x = segment.right
    y = bar.bottom + 11
    canvas.draw_text(f"{(total - free) / LIFE_PER_SECOND:,.0f} s", bar.x, y, 11, MUTED)
    canvas.draw_text(f"{total / LIFE_PER_SECOND:,.0f} s in all", bar.centerx, y, 11, MUTED, anchor="center")
    canvas.draw_text(f"{free / LIFE_PER_SECOND:,.0f} s", bar.right, y, 11, MUTED, anchor="midright")


def _draw_ledger(canvas: Canvas, scene: Scene, player_index: int, rect: FRect) -> None:
    """Draw the income and costs of the tank at `player_index` up to the time of `scene`: totals, then each entry."""
    ledger = _get_cached_ledger(scene.replay, player_index, scene.get_entity_id(player_index))
    initial, income, costs = round_ledger_to_tenths(ledger.initial_life, *ledger.get_totals(scene.frame_index))
    balance = initial + sum(income.values()) - sum(costs.values())
    canvas.draw_tank(scene.get_appearance(player_index), rect.x + 13, rect.y + 14, 38)
    canvas.draw_text(scene.get_label(player_index, 9), rect.x + 34, rect.y + 14, 13, bold=True)
    totals = {
        "Began with": _format_tenths(initial),
        "Earned": _format_tenths(sum(income.values()), "+"),
        "Spent": _format_tenths(sum(costs.values()), "–"),
        "Has" if balance >= 0 else "Died owing": _format_tenths(abs(balance)) + " s",
    }
    for (label, text), x in zip(totals.items(), (166, 220, 272, rect.width), strict=True):
        canvas.draw_text(label, rect.x + x, rect.y + 6, 10, MUTED, anchor="midright")
        canvas.draw_text(text, rect.x + x, rect.y + 21, 12, bold=True, anchor="midright")

    sensor_entries = {name: amount for name, amount in costs.items() if name in SENSOR_MASKS}
    other_entries = income | {name: amount for name, amount in costs.items() if name not in SENSOR_MASKS}
    max_amount = max(*income.values(), *costs.values(), 1)
    left, right = split_rect(rect.move_to(y=rect.y + 38, height=_ROW_HEIGHT), 2, 16)
    for cell, heading, entries in (
        (left, "EARNED AND SPENT", other_entries),
        (right, "SPENT ON SENSORS", sensor_entries),
    ):
        canvas.draw_text(heading, cell.x, cell.centery, 10, MUTED, bold=True)
        for row, (name, amount) in enumerate(entries.items(), 1):
            amount_text = _format_tenths(amount, "+" if name in income else "–")
            _draw_entry(canvas, name, amount_text, amount / max_amount, cell.move(0, row * _ROW_HEIGHT))
    if not sensor_entries:
        canvas.draw_text("It pays for none.", right.x, right.centery + _ROW_HEIGHT, 11, FAINT)


def _draw_entry(canvas: Canvas, name: str, amount_text: str, fraction: float, rect: FRect) -> None:
    """Draw the ledger entry `name` and its `amount_text`, over a bar that fills `fraction` of `rect`."""
    color = ENERGY_COLORS.get(name, ENERGY_COLORS["sensors"])
    text_color = TEXT if fraction else MUTED
    bar = rect.inflate(0, -2)
    canvas.draw_rect(bar.move_to(width=bar.width * fraction), mix_colors(BACKGROUND, color, 0.3), 2)
    canvas.draw_rect(bar.move_to(width=3), color, 1)
    canvas.draw_text(format_energy_label(name), rect.x + 8, rect.centery, 11, text_color)
    canvas.draw_text(amount_text, rect.right - 3, rect.centery, 11, text_color, bold=True, anchor="midright")


def round_ledger_to_tenths(
    initial_life: int, income: Mapping[str, int], costs: Mapping[str, int]
) -> tuple[int, dict[str, int], dict[str, int]]:
    """Return `initial_life`, `income` and `costs`, converted from life units to tenths of a second.

    Each entry is the step that it causes in the rounded running balance, so the displayed values add up exactly.
    """
    changes = [initial_life, *income.values(), *(-amount for amount in costs.values())]
    balances = [round(10 * life / LIFE_PER_SECOND) for life in accumulate(changes)]
    steps = (abs(after - before) for before, after in pairwise(balances))
    return balances[0], {name: next(steps) for name in income}, {name: next(steps) for name in costs}


def _format_tenths(tenths: int, sign: str = "") -> str:
    """Format `tenths` of a second as seconds, prefixed with `sign` unless the value is 0."""
    return f"{sign if tenths else ''}{tenths / 10:,.1f}"
