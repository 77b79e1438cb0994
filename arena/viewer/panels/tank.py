"""The Tank tab, an inspector of the selected tank: its live signals, its rules or tree, and its metrics."""

import difflib
import math
from functools import lru_cache
from typing import NamedTuple

from pygame import FRect

from arena.brains import Brain
from arena.brains.brain import TREE_BRAIN
from arena.brains.signals import ALL_ACTIONS, CALL, SENSOR_SIGNALS, SIGNAL_NAMES, TEAM_SENSOR_MASK
from arena.brains.trees.interpreter import FAILURE, RUNNING, SKIPPED, SUCCESS
from arena.brains.trees.nodes import get_depth
from arena.experiments.explaining import Explanation
from arena.matches import Replay
from arena.matches.metrics import BEHAVIOR_METRICS, TANK_METRICS, compute_metrics
from arena.matches.replay import get_pose_signals
from arena.rendering.scene import Scene
from arena.support.palette import AMBER, BACKGROUND, BLUE, FAINT, GREEN, MUTED, PANEL, RED, TEXT, Color, mix_colors
from arena.viewer.files import FileSaver
from arena.viewer.play.controller import MatchLauncher
from arena.viewer.tasks import ExplanationTask
from arena.viewer.view import TANK_PAGES, ViewState
from arena.viewer.widgets import Canvas, format_count, split_rect

DEAD_GENES_BUTTON = "Dead rules"  # its key in `Canvas.button_rects`
_SIGNAL_COLUMN_COUNT = 3
_SIGNAL_ROW_HEIGHT = 14
_METRIC_COLUMN_COUNT = 4
_METRIC_ROW_HEIGHT = 32
_NODE_HEIGHT = 16
_NODE_INDENT = 12
_MAX_DIFF_LINE_COUNT = 12
_NODE_STATUS_COLORS = {SUCCESS: GREEN, RUNNING: AMBER, FAILURE: RED}


class _InspectedTank(NamedTuple):
    """The parts of the tab that are constant throughout a replay."""

    brain: Brain
    gene_lines: list[str]
    parent_diff: list[tuple[str, Color]]
    metric_texts: dict[str, str]  # formatted values by label


class _GeneListing(NamedTuple):
    tank: _InspectedTank
    activations: list[int]  # on this tick: whether each rule fired, or the status of each node
    explanation: Explanation | None  # None until the background task completes


def draw_tank_panel(
    canvas: Canvas,
    view: ViewState,
    launcher: MatchLauncher,
    saver: FileSaver,
    explanation_task: ExplanationTask,
    scene: Scene,
    rect: FRect,
) -> None:
    """Draw the tab in `rect`, for the tank of `scene` that `view` selects. Its buttons call `launcher` and `saver`."""
    player_index = view.selected_index
    if player_index is None:
        canvas.draw_placeholder("Click a tank to see it think.", rect, 14)
        return
    is_alive = bool(scene.poses["alive"][player_index])
    tank = _inspect_tank(scene.replay, scene.get_entity_id(player_index))
    canvas.draw_tank(scene.get_appearance(player_index), rect.x + 20, rect.y + 20, 56)
    canvas.draw_text(scene.get_label(player_index, 14), rect.x + 54, rect.y + 10, 16, bold=True)
    life_text = f"{scene.get_life_seconds(player_index):.1f} s left" if is_alive else "out"
    canvas.draw_text(life_text, rect.x + 54, rect.y + 30, 12, MUTED)
    actions = {
        "Follow": view.toggle_follow,
        "Save brain": saver.save_selected_brain,
        "Fight it": launcher.duel_selected_tank,
        "Drive it": launcher.control_selected_tank,
    }
    cells = [FRect(rect.right + x, rect.y + y, 80, 22) for y in (-4, 21) for x in (-164, -80)]
    canvas.draw_buttons(cells, actions, "Follow" if view.is_following else None)

    y = _draw_heading(canvas, "ITS BITS NOW: SENSES IN BLUE, ACTIONS IN AMBER", rect.move(-4, 0), rect.y + 48)
    bits = _select_signal_bits(tank.brain, bool(scene.replay.teams))
    y = _draw_signals(canvas, bits, int(get_pose_signals(scene.poses)[player_index]), rect, y)
    cells = split_rect(rect.move_to(y=y + 8, height=24), len(TANK_PAGES))
    canvas.draw_tabs(cells, TANK_PAGES, view.tank_page, view.set_tank_page)

    viewport = FRect(rect.x - 4, y + 40, rect.width + 8, rect.bottom - y - 36)
    explanation = explanation_task.request_explanation(tank.brain, scene.replay.settings)
    top = viewport.y - view.scroll_offset
    with canvas.clip_to(viewport):
        if view.tank_page == TANK_PAGES[0]:  # the brain's listing; the other page describes its behavior
            activations = scene.replay.trace_genes(scene.frame_index, player_index, tank.brain).tolist()
            listing = _GeneListing(tank, activations if is_alive else [0] * len(activations), explanation)
            bottom = _draw_genes(canvas, view, listing, viewport, top)
            bottom = _draw_parent_diff(canvas, tank, viewport, bottom + 8)
        else:
            bottom = _draw_behavior(canvas, tank, explanation, viewport, top)
    view.update_scroll(canvas, viewport, bottom - top)


@lru_cache(maxsize=1)
def _inspect_tank(replay: Replay, entity_id: int) -> _InspectedTank:
    """Return the brain of tank `entity_id`, its differences from its parent, and its formatted metrics."""
    brain = replay.genomes.get_brain(entity_id)
    gene_lines = brain.format_genes()
    parent_diff = _diff_brains(replay.parents.get_brain(entity_id), brain) if replay.parents else []
    cones = zip(("Chassis radar", "Turret radar"), replay.cones[entity_id].tolist(), strict=True)
    texts = {label: f"{angle:.0f}° × {distance:.0f}" if distance else "none" for label, (angle, distance) in cones}
    metrics = TANK_METRICS if replay.teams else BEHAVIOR_METRICS
    for key, value in compute_metrics(replay.stats[entity_id], metrics).items():
        texts[metrics[key].label] = metrics[key].format_value(value)
    texts[f"{brain.gene_name.capitalize()}s"] = str(len(gene_lines))
    return _InspectedTank(brain, gene_lines, parent_diff, texts)


def _diff_brains(parent: Brain, child: Brain) -> list[tuple[str, Color]]:
    """Return a colored line for each gene that `child` added to or removed from `parent`, and each changed radar."""
    edits = difflib.ndiff(parent.format_genes(), child.format_genes())
    lines = [(edit, GREEN if edit[0] == "+" else RED) for edit in edits if edit[0] in "+-"]
    for mount in "chassis", "turret":
        if (cone := getattr(parent.radar, mount)) != getattr(child.radar, mount):
            lines.append((f"{mount} radar was {cone.field:.0f}° × {cone.range:.0f}", BLUE))
    return lines


def _draw_paragraph(canvas: Canvas, text: str, color: Color, rect: FRect, y: float, bold: bool = False) -> float:
    """Draw `text` from `y` downward, wrapped to the width of `rect`. Return the y of the next line."""
    bounds = canvas.draw_text(text, rect.x + 4, y, 11, color, bold=bold, anchor="topleft", wrap=rect.width - 8)
    return bounds.bottom + 1


def _draw_heading(canvas: Canvas, text: str, rect: FRect, y: float) -> float:
    """Draw `text` as a bold heading at `y`, wrapped to `rect`. Return the y of the next line."""
    return _draw_paragraph(canvas, text, MUTED, rect, y, bold=True)


def _select_signal_bits(brain: Brain, has_teams: bool) -> list[int]:
    """Return the signal bits to display: all but those of optional sensors that `brain` does not read.

    If `has_teams`, the signals about allies are always included.
    """
    hidden_mask = sum(mask for mask in SENSOR_SIGNALS.values() if not brain.input_mask & mask)
    hidden_mask |= CALL & ~brain.input_mask
    if has_teams:
        hidden_mask &= ~(TEAM_SENSOR_MASK | CALL)
    return [bit for bit in range(len(SIGNAL_NAMES)) if not (hidden_mask >> bit) & 1]


def _draw_signals(canvas: Canvas, bits: list[int], signals: int, rect: FRect, top: float) -> float:
    """Draw an indicator for each of `bits`, bright if it is set in `signals`. Return the grid's bottom edge."""
    columns = split_rect(rect.move_to(y=top, height=_SIGNAL_ROW_HEIGHT), _SIGNAL_COLUMN_COUNT)
    row_count = math.ceil(len(bits) / _SIGNAL_COLUMN_COUNT)
    for index, bit in enumerate(bits):
        x, y = columns[index // row_count].move(0, index % row_count * _SIGNAL_ROW_HEIGHT).midleft
        is_set = (signals >> bit) & 1
        color = AMBER if (1 << bit) & ALL_ACTIONS else BLUE
        canvas.draw_rect(FRect(x, y - 4, 8, 8), color if is_set else mix_colors(BACKGROUND, color, 0.25), 2)
        canvas.draw_text(SIGNAL_NAMES[bit], x + 12, y, 11, color if is_set else MUTED)
    return top + row_count * _SIGNAL_ROW_HEIGHT


def _draw_behavior(
    canvas: Canvas, tank: _InspectedTank, explanation: Explanation | None, rect: FRect, y: float
) -> float:
    """Draw the metrics of `tank` and the summary of `explanation`, from `y` downward. Return the bottom edge."""
    y = _draw_heading(canvas, "ITS BUILD, AND WHAT IT DOES IN THIS ROUND", rect, y) + 2
    row_count = math.ceil(len(tank.metric_texts) / _METRIC_COLUMN_COUNT)
    grid = rect.move_to(y=y, height=8 + _METRIC_ROW_HEIGHT * row_count)
    canvas.draw_rect(grid, BACKGROUND)
    columns = split_rect(FRect(rect.x + 8, y + 4, rect.width - 12, _METRIC_ROW_HEIGHT), _METRIC_COLUMN_COUNT)
    for index, (label, text) in enumerate(tank.metric_texts.items()):
        cell = columns[index % _METRIC_COLUMN_COUNT].move(0, index // _METRIC_COLUMN_COUNT * _METRIC_ROW_HEIGHT)
        canvas.draw_text(label, cell.x, cell.y + 8, 10, MUTED)
        canvas.draw_text(text, cell.x, cell.y + 22, 12, bold=True)
    y = _draw_heading(canvas, "HOW IT USUALLY FIGHTS, OVER MANY TEST ROUNDS", rect, grid.bottom + 8)
    summary, color = (explanation.summary, TEXT) if explanation else ("Watching how it fights…", MUTED)
    return canvas.draw_text(summary, rect.x + 4, y + 2, 13, color, anchor="topleft", wrap=rect.width - 8).bottom


def _draw_parent_diff(canvas: Canvas, tank: _InspectedTank, rect: FRect, y: float) -> float:
    """Draw how `tank` differs from its parent, if it does, from `y` downward. Return the bottom edge."""
    if not tank.parent_diff:
        return y
    y = _draw_heading(canvas, "CHANGED FROM ITS PARENT", rect, y)
    for text, color in tank.parent_diff[:_MAX_DIFF_LINE_COUNT]:
        y = _draw_paragraph(canvas, text, color, rect, y)
    return y + 4


def _draw_genes(canvas: Canvas, view: ViewState, listing: _GeneListing, rect: FRect, y: float) -> float:
    """Draw the rules or tree of `listing` from `y` downward, with dead genes collapsible. Return the bottom edge."""
    brain = listing.tank.brain
    if brain.kind == TREE_BRAIN:
        y = _draw_heading(canvas, "GREEN SUCCEEDED, AMBER IS RUNNING, RED FAILED", rect, y)
    else:
        y = _draw_heading(canvas, f"RULES, LIT AS THEY FIRE (CHOOSE {brain.matching.choose.upper()})", rect, y)
    dead_indices = (
        {gene.number - 1 for gene in listing.explanation.rules if gene.dead} if listing.explanation else set()
    )
    if dead_indices:
        y = _draw_dead_genes_toggle(canvas, view, format_count(len(dead_indices), f"dead {brain.gene_name}"), rect, y)
    indices = [index for index in range(len(listing.activations)) if view.shows_dead_genes or index not in dead_indices]
    draw_listing = _draw_tree if brain.kind == TREE_BRAIN else _draw_rules
    return draw_listing(canvas, listing, indices, rect, y)


def _draw_dead_genes_toggle(canvas: Canvas, view: ViewState, count_text: str, viewport: FRect, y: float) -> float:
    """Draw the link that expands or collapses the dead genes, clickable within `viewport`. Return its bottom edge."""
    rect = viewport.move_to(y=y, height=18)
    is_hovered = False
    if visible_rect := rect.clip(viewport):
        is_hovered = canvas.add_click_region(visible_rect, view.toggle_dead_genes, DEAD_GENES_BUTTON)
    label = f"– Hide the {count_text}" if view.shows_dead_genes else f"+ Show {count_text}"
    canvas.draw_text(label, rect.x + 4, rect.centery - 1, 11, TEXT if is_hovered else BLUE)
    return rect.bottom


def _draw_rules(canvas: Canvas, listing: _GeneListing, indices: list[int], viewport: FRect, y: float) -> float:
    """Draw the rules at `indices`, highlighting those that fired. Return the bottom edge of the last one drawn."""
    for index in indices:
        if y > viewport.bottom + viewport.height:  # one more page suffices to enable scrolling
            break
        text = f"{index + 1}  {listing.tank.gene_lines[index]}"
        has_fired = listing.activations[index]
        if has_fired:
            _, height = canvas.measure_text(text, 11, viewport.width - 8)
            canvas.draw_rect(viewport.move_to(y=y, height=height), mix_colors(PANEL, AMBER, 0.18), 3)
        y = _draw_paragraph(canvas, text, AMBER if has_fired else MUTED, viewport, y)
        if listing.explanation and (rule := listing.explanation.rules[index]).dead:
            y = _draw_paragraph(canvas, rule.notes_text, mix_colors(MUTED, RED, 0.5), viewport.inflate(-32, 0), y)
    return y


def _draw_tree(canvas: Canvas, listing: _GeneListing, indices: list[int], viewport: FRect, top: float) -> float:
    """Draw the nodes at `indices` as an outline from `top`, colored by status. Return the outline's bottom edge."""
    latest_y_by_depth: dict[int, float] = {}  # in preorder, a node's parent is the latest node one level above
    nodes = []
    for row, index in enumerate(indices):
        depth = get_depth(listing.tank.brain.genes, index)
        y = top + (row + 0.5) * _NODE_HEIGHT
        latest_y_by_depth[depth] = y
        # Keep only the nodes that are visible, or whose edge to the parent is.
        if y > viewport.y - _NODE_HEIGHT and latest_y_by_depth.get(depth - 1, y) < viewport.bottom:
            is_active = listing.activations[index] in (SUCCESS, RUNNING)
            nodes.append((is_active, index, viewport.x + 8 + _NODE_INDENT * depth, y, latest_y_by_depth.get(depth - 1)))
    for is_active, index, x, y, parent_y in sorted(nodes):  # active edges are drawn last, over the others
        status = listing.activations[index]
        if parent_y is not None:
            edge_color = _NODE_STATUS_COLORS[status] if is_active else FAINT
            canvas.draw_rect(FRect(x - _NODE_INDENT, parent_y + 3, 1, y - parent_y - 3), edge_color, 0)
            canvas.draw_rect(FRect(x - _NODE_INDENT, y, _NODE_INDENT, 1), edge_color, 0)
        canvas.draw_circle(x, y, 3.5, _NODE_STATUS_COLORS.get(status, FAINT))
        text = listing.tank.gene_lines[index].strip() + (" (skipped)" if status == SKIPPED else "")
        canvas.draw_text(text, x + 8, y, 11, TEXT if is_active else MUTED if status else FAINT)
    return top + len(indices) * _NODE_HEIGHT
