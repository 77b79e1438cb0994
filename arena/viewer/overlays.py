"""Overlays on the arena: the banner, the effect of a change, match results, and the status of a hot reload."""

from functools import partial
from pathlib import Path

from pygame import FRect

from arena.evolution.niche_standings import PrimaryConstraint
from arena.experiments.changes import MetricShift, RunChange
from arena.matches import Replay
from arena.matches.metrics import METRICS, TEAM_METRICS, compute_metrics
from arena.matches.replay import Role
from arena.matches.stats import compute_ranks
from arena.rendering.appearance import TeamInfo, get_teams
from arena.rendering.scene import Scene
from arena.support.palette import AMBER, BACKGROUND, FAINT, GREEN, MUTED, PANEL, RAISED_PANEL, RED, TEXT, mix_colors
from arena.viewer.controllers import ChangeReview
from arena.viewer.hot_reload import TRIAL_DUEL_COUNT, Diagnostic, DuelScore, HotReloadSession, ReloadComparison
from arena.viewer.playlists import Banner
from arena.viewer.plots import draw_change_badge
from arena.viewer.view import ViewState
from arena.viewer.widgets import BUTTON_HEIGHT, Canvas, format_count, split_rect, truncate_text

_BANNER_SLIDE_SECONDS = 0.3
_BANNER_SECONDS = 6
_BANNER_WIDTH = 600
_DOCK_HEIGHT = 124
_DOCK_GAP = 6
_MAX_SHIFT_COUNT = 5
_EXHIBITION_NOTE = "A round among the league's leaders, for show: it has no say in breeding."
_TEAM_TABLE_TOP = 148
_TEAM_ROW_HEIGHT = 28
_TEAM_COLUMN_XS = (214, 262, 362, 438, 530)  # right edges: survivors, hits, then each of `TEAM_METRICS`
_MAX_TEAM_ICON_COUNT = 8
_SOURCE_LINE_HEIGHT = 22


def draw_banner(canvas: Canvas, banner: Banner, elapsed_seconds: float) -> None:
    """Draw `banner` over the header, where it hides no tank. It slides in and later out, by `elapsed_seconds`."""
    visibility = min(elapsed_seconds, _BANNER_SECONDS - elapsed_seconds, _BANNER_SLIDE_SECONDS) / _BANNER_SLIDE_SECONDS
    if visibility <= 0:
        return
    header = canvas.layout.header
    rect = header.move_to(x=header.x - _BANNER_WIDTH * (1 - visibility) ** 2, width=_BANNER_WIDTH)
    with canvas.clip_to(header):
        canvas.draw_rect(rect, BACKGROUND, 0)
        canvas.draw_rect(rect.inflate(0, -10).move_to(width=5), AMBER, 0)
        canvas.draw_text(banner.title.upper(), rect.x + 16, rect.y + 17, 26, AMBER, bold=True)
        canvas.draw_text(banner.subtitle, rect.x + 16, rect.y + 40, 14)


def _draw_dock(canvas: Canvas) -> FRect:
    """Draw an empty panel at the bottom of `canvas.layout.arena`, which shrinks to avoid it. Return its rectangle."""
    arena = canvas.layout.arena
    canvas.layout = canvas.layout._replace(arena=arena.move_to(height=arena.height - _DOCK_HEIGHT - _DOCK_GAP))
    rect = arena.move_to(y=arena.bottom - _DOCK_HEIGHT, height=_DOCK_HEIGHT)
    canvas.draw_rect(rect, PANEL, 8)
    canvas.add_hit_region(rect)
    return rect


def draw_change_effect(canvas: Canvas, change: RunChange, review: ChangeReview, view: ViewState) -> None:
    """Draw the metrics that `change` shifted most, and buttons to compare or revert it, in a dock below the arena."""
    rect = _draw_dock(canvas)
    effect = review.get_effect(change)
    draw_change_badge(canvas, change, rect.x + 20, rect.y + 24)
    canvas.draw_text(truncate_text(change.label, 58), rect.x + 36, rect.y + 16, 14, bold=True)
    status = f"At generation {change.after.number:,}. {effect.status_text}."
    canvas.draw_text(status, rect.x + 36, rect.y + 33, 11, MUTED)
    buttons = [("Close", 60, partial(view.select_change, None))]  # right to left
    if review.can_revert:
        label = "Undo this" if review.is_next_to_undo(change) else "Back to before"
        buttons.append((label, 108, partial(review.revert_change, change)))
    buttons.append(("Before v after", 108, partial(review.show_comparison, change)))
    right = rect.right - 10
    for label, width, action in buttons:
        canvas.draw_button(FRect(right - width, rect.y + 10, width, BUTTON_HEIGHT), label, action)
        right -= width + 4
    body = FRect(rect.x + 10, rect.y + 48, rect.width - 20, rect.height - 58)
    if not effect.shifts:
        canvas.draw_placeholder(effect.empty_message, body)
    for shift, cell in zip(effect.shifts or (), split_rect(body, _MAX_SHIFT_COUNT, _DOCK_GAP), strict=False):
        _draw_metric_shift(canvas, shift, cell)


def _draw_metric_shift(canvas: Canvas, shift: MetricShift, rect: FRect) -> None:
    """Draw the values of `shift` before and after a change, as text and as a pair of bars."""
    canvas.draw_rect(rect, BACKGROUND)
    x = rect.x + 10
    y = rect.y + 33
    before_text, after_text = shift.formatted_values
    canvas.draw_text(shift.label, x, rect.y + 13, 11, bold=True)
    arrow_x = canvas.draw_text(before_text, x, y, 16, MUTED, bold=True).right + 22
    for start in (arrow_x - 14, y), (arrow_x - 4, y - 4), (arrow_x - 4, y + 4):  # the font has no arrow glyph
        canvas.draw_line(start, (arrow_x, y), MUTED)
    canvas.draw_text(after_text, arrow_x + 8, y, 16, AMBER, bold=True)
    full_scale = 1 if METRICS[shift.metric_key].is_fraction else max(shift.before, shift.after)
    for value, color, y_offset in (shift.before, FAINT, 48), (shift.after, AMBER, 55):
        bar = FRect(x, rect.y + y_offset, rect.width - 20, 4)
        canvas.draw_progress_bar(bar, max(value / full_scale, 2 / bar.width), color, RAISED_PANEL)


def draw_match_result(canvas: Canvas, scene: Scene) -> None:
    """Draw a dialog with the best and worst tanks of `scene`, and what the result means for their reproduction."""
    replay = scene.replay
    # Only a run's matches have `parents`. In a league they are for display, and do not affect selection.
    is_exhibition = replay.parents is not None and replay.settings.has_niches
    affects_breeding = replay.parents is not None and not is_exhibition
    headings = [("WINNER", GREEN), ("FIRST LOSER", RED)]
    if affects_breeding and replay.settings.score != "survival":
        headings = [("BEST SCORE", GREEN), ("LOWEST SCORE", RED)]
    elif not affects_breeding and (compute_ranks(replay.stats) == 1).sum() > 1:
        headings = [("A DRAW", TEXT), ("A DRAW", TEXT) if len(replay.ranking) == 2 else headings[1]]
    rect = canvas.draw_dialog(480, 216)
    divider_bottom = rect.bottom - (36 if is_exhibition else 24)
    canvas.draw_line((rect.centerx, rect.y + 24), (rect.centerx, divider_bottom), RAISED_PANEL)
    if is_exhibition:
        canvas.draw_text(_EXHIBITION_NOTE, rect.centerx, rect.bottom - 18, 11, MUTED, anchor="center")
    for column, player_index in enumerate(replay.ranking[[0, -1]].tolist()):
        x = rect.x + 120 + 240 * column
        entity_id = scene.get_entity_id(player_index)
        stats = replay.stats[entity_id]
        heading, color = headings[column]
        canvas.draw_text(heading, x, rect.y + 26, 12, color, bold=True, anchor="center")
        canvas.draw_tank(scene.get_appearance(player_index), x, rect.y + 72, 84)
        canvas.draw_text(scene.get_label(player_index, 22), x, rect.y + 116, 16, bold=True, anchor="center")
        hits_text = f"{format_count(stats['hits'], 'hit')} from {format_count(stats['shots'], 'shot')}"
        canvas.draw_text(hits_text, x, rect.y + 138, 12, MUTED, anchor="center")
        if is_exhibition:
            for row, text in enumerate(describe_style_constraint(replay, entity_id)):
                canvas.draw_text(text, x, rect.y + 158 + 16 * row, 12, MUTED if row else TEXT, anchor="center")
        elif affects_breeding:
            _draw_offspring(canvas, scene, player_index, column == 0, x, rect.y + 168)


def _draw_offspring(canvas: Canvas, scene: Scene, player_index: int, is_best: bool, x: float, y: float) -> None:
    """Describe the offspring of `player_index` around (`x`, `y`): with icons if it has two, and a cross if none."""
    text, offspring_count = describe_offspring(scene.replay, is_best)
    canvas.draw_text(text, x, y + (10 if offspring_count is None else 28), 12, anchor="center")
    if offspring_count:
        canvas.draw_tank(scene.get_appearance(player_index), x - 24, y, 42)
        canvas.draw_tank(scene.get_appearance(player_index), x + 24, y, 42)
    elif offspring_count == 0:
        canvas.draw_line((x - 8, y - 8), (x + 8, y + 8), RED, 2)
        canvas.draw_line((x + 8, y - 8), (x - 8, y + 8), RED, 2)


def describe_style_constraint(replay: Replay, entity_id: int) -> list[str]:
    """Return two lines, the value in `replay` and the bounds, of the primary constraint of the niche of `entity_id`.

    The list is empty if the tank belongs to no niche, or its niche has no constraint.
    """
    is_niche_member = replay.roles[entity_id] is Role.NICHE_MEMBER
    niche_index = replay.colors[entity_id]  # a niche member's color index is also the index of its style
    _, style = replay.settings.styles[niche_index] if is_niche_member else (None, None)
    if not (constraint := PrimaryConstraint.from_style(style) if style else None):
        return []
    value_text = constraint.metric.format_value(constraint.compute_value(replay.stats[entity_id]))
    return [f"{constraint.metric.label}: {value_text}", f"bred for {constraint.bounds_text}"]


def describe_offspring(replay: Replay, is_best: bool) -> tuple[str, int | None]:
    """Describe the reproduction of the best tank of `replay` if `is_best`, or else of the worst.

    Returns the text and the number of offspring, which is None unless this match alone determines it.
    """
    settings = replay.settings
    player_index = replay.ranking[0 if is_best else -1]
    if replay.non_breeding[replay.frames.poses["entity_id"][-1, player_index]]:
        return "A guest, which never breeds", None
    if settings.replacement == "steady":
        return "Its children replace the dead" if is_best else "Least likely to breed", None
    # Whether this match's ranking is the only input to selection.
    is_decisive = settings.rounds == 1 and not settings.parsimony and Role.OPPONENT not in replay.roles
    if settings.selection == "podium" and is_decisive:
        return ("Two offspring", 2) if is_best else ("No offspring", 0)
    return "More likely to breed" if is_best else "Less likely to breed", None


def _find_first_ranked_teams(replay: Replay) -> list[TeamInfo]:
    """Return the teams of `replay` that have rank 1; several in a draw. A team's members share one rank."""
    ranks = compute_ranks(replay.stats)
    return [team for team in get_teams(replay) if ranks[team.player_indices[0]] == 1]


def find_winning_team(scene: Scene) -> TeamInfo | None:
    """Return the team that wins the replay of `scene`, or None for a draw."""
    teams = _find_first_ranked_teams(scene.replay)
    return teams[0] if len(teams) == 1 else None


def draw_team_result(canvas: Canvas, scene: Scene) -> None:
    """Draw a dialog with the winning team of `scene`, and a table of every team's metrics in order of rank."""
    ranks = compute_ranks(scene.replay.stats)
    teams = sorted(get_teams(scene.replay), key=lambda team: ranks[team.player_indices[0]])
    rect = canvas.draw_dialog(560, _TEAM_TABLE_TOP + _TEAM_ROW_HEIGHT * len(teams) + 16)
    if winner := find_winning_team(scene):
        canvas.draw_text(f"{winner.name} wins", rect.centerx, rect.y + 34, 26, winner.color, bold=True, anchor="center")
        icon_colors = [winner.color] * min(max(winner.count_alive(scene.poses), 1), _MAX_TEAM_ICON_COUNT)
    else:
        canvas.draw_text("A draw", rect.centerx, rect.y + 34, 26, bold=True, anchor="center")
        icon_colors = [team.color for team in _find_first_ranked_teams(scene.replay)]
    for index, color in enumerate(icon_colors):
        canvas.draw_tank(color, rect.centerx + 56 * (index - (len(icon_colors) - 1) / 2), rect.y + 86, 68)
    headings = ["Left", "Hits", *(metric.label for metric in TEAM_METRICS.values())]
    for heading, x in zip(headings, _TEAM_COLUMN_XS, strict=True):
        canvas.draw_text(heading, rect.x + x, rect.y + _TEAM_TABLE_TOP - 12, 11, MUTED, anchor="midright")
    first_row = FRect(rect.x + 18, rect.y + _TEAM_TABLE_TOP, rect.width - 36, _TEAM_ROW_HEIGHT - 3)
    for index, team in enumerate(teams):
        row = first_row.move(0, index * _TEAM_ROW_HEIGHT)
        stats = scene.replay.stats[list(team.player_indices)]
        canvas.draw_rect(row, BACKGROUND)
        canvas.draw_text(truncate_text(team.title, 18), row.x + 12, row.centery, 13, team.color, bold=True)
        texts = [f"{team.count_alive(scene.poses)}/{len(stats)}", str(stats["hits"].sum())]
        texts += [METRICS[key].format_value(value) for key, value in compute_metrics(stats, TEAM_METRICS).items()]
        for text, x in zip(texts, _TEAM_COLUMN_XS, strict=True):
            canvas.draw_text(text, rect.x + x, row.centery, anchor="midright")


def draw_hot_reload_status(canvas: Canvas, hot_reload: HotReloadSession) -> None:
    """Draw the latest error of `hot_reload`, or else its scores before and after the last save, in a dock."""
    rect = _draw_dock(canvas)
    body = FRect(rect.x + 10, rect.y + 44, rect.width - 20, rect.height - 54)
    if hot_reload.diagnostics:
        source, diagnostic = next(reversed(hot_reload.diagnostics.items()))
        title = _format_file_name(source) + (f", line {diagnostic.line_number}" if diagnostic.line_number else "")
        is_unloaded = hot_reload.match_setup and source in hot_reload.match_setup.unloaded_sources
        hint = "Its tank sits still until you mend this" if is_unloaded else "The last good brain plays on"
        _draw_diagnostic(canvas, body, diagnostic)
    elif comparison := hot_reload.comparison:
        opponents = comparison.opponents
        opponents_text = truncate_text(opponents[0].name, 20) if len(opponents) == 1 else f"{len(opponents)} others"
        title = f"{_format_file_name(comparison.source)} in {TRIAL_DUEL_COUNT} duels against {opponents_text}"
        hint = "Save the file to play this round again"
        _draw_comparison(canvas, body, comparison)
    else:
        return
    canvas.draw_text(title, rect.x + 20, rect.y + 22, 14, RED if hot_reload.diagnostics else TEXT, bold=True)
    canvas.draw_text(hint, rect.right - 20, rect.y + 22, 12, MUTED, anchor="midright")


def _format_file_name(path: str) -> str:
    return truncate_text(Path(path).name, 30)


def _draw_diagnostic(canvas: Canvas, rect: FRect, diagnostic: Diagnostic) -> None:
    """Draw the message of `diagnostic` and, if it has a line number, the source around that line."""
    source_rect, message_rect = split_rect(rect, 2, 14) if diagnostic.line_number else (rect, rect.inflate(-20, 0))
    with canvas.clip_to(message_rect):
        canvas.draw_text(
            diagnostic.message[:400], message_rect.x, rect.y + 2, anchor="topleft", wrap=message_rect.width
        )
    if not diagnostic.line_number:
        return
    canvas.draw_rect(source_rect, BACKGROUND)
    canvas.draw_rect(source_rect.inflate(0, _SOURCE_LINE_HEIGHT - rect.height), mix_colors(BACKGROUND, RED, 0.22), 0)
    with canvas.clip_to(source_rect):
        for line_number, line in diagnostic.excerpt.items():
            y = rect.centery + _SOURCE_LINE_HEIGHT * (line_number - diagnostic.line_number)
            text = truncate_text(line.expandtabs(2).replace("\0", " "), 70) or " "
            canvas.draw_text(str(line_number), rect.x + 34, y, 12, MUTED, anchor="midright")
            canvas.draw_text(text, rect.x + 46, y, 13, TEXT if line_number == diagnostic.line_number else MUTED)


def _draw_comparison(canvas: Canvas, rect: FRect, comparison: ReloadComparison) -> None:
    """Draw the previous and current scores of `comparison` side by side, with the difference in wins."""
    left, right = split_rect(rect, 2, 6)
    previous = comparison.previous_score
    current = comparison.current_score
    _draw_score(canvas, left, "BEFORE", previous, "Playing…" if comparison.has_previous else "No change yet")
    _draw_score(canvas, right, "NOW", current, "Playing…")
    if previous and current:
        gain = current.wins - previous.wins
        text, color = (f"{gain:+}", GREEN if gain > 0 else RED) if gain else ("the same", AMBER)
        canvas.draw_text(text, right.right - 10, right.y + 15, 15, color, bold=True, anchor="midright")


def _draw_score(canvas: Canvas, rect: FRect, heading: str, score: DuelScore | None, placeholder: str) -> None:
    """Draw the wins, draws and losses of `score` as text and a stacked bar, or `placeholder` if it is None."""
    x = rect.x + 10
    y = rect.y + 37
    bar = FRect(x, rect.bottom - 15, rect.width - 20, 6)
    canvas.draw_rect(rect, BACKGROUND)
    canvas.draw_text(heading, x, rect.y + 14, 11, MUTED, bold=True)
    canvas.draw_rect(bar, RAISED_PANEL, 0)
    if score is None:
        canvas.draw_text(placeholder, x, y, 13, MUTED)
        return
    wins_right = canvas.draw_text(format_count(score.wins, "win"), x, y, 20, bold=True).right
    canvas.draw_text(f"{score.draws} drawn, {score.losses} lost", wins_right + 12, y + 2, 13, MUTED)
    for duel_count, color in zip(score, (GREEN, FAINT, RED), strict=True):
        segment = bar.move_to(x=x, width=bar.width * duel_count / TRIAL_DUEL_COUNT)
        canvas.draw_rect(segment, color, 0)
        x = segment.right
