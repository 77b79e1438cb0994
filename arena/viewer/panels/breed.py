"""The Breed tab: rating buttons, the preference weights, and a page of ancestors, lineages or favorites."""

from collections import Counter
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pygame import FRect

from arena.brains import Brain
from arena.evolution import Generation
from arena.experiments.ancestry import Ancestor, diff_genomes, get_lineage_name
from arena.experiments.interactive_evolution import compute_distinctive_traits
from arena.matches import Replay
from arena.matches.metrics import METRICS
from arena.rendering.appearance import TankAppearance, build_brain_appearance
from arena.rendering.scene import Scene
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.behavior import PREFERENCE_LABELS, PreferenceWeights
from arena.support import palette
from arena.viewer.breeding import MAX_FAVORITE_NAME_LENGTH, BreedingController, FavoritesController
from arena.viewer.view import ViewState
from arena.viewer.widgets import (
    BUTTON_HEIGHT,
    Action,
    Canvas,
    format_count,
    split_rect,
    split_rect_by_labels,
    truncate_text,
)

_PAGES = ("Family tree", "Families", "Shelf")
_PREFERENCE_ROW_HEIGHT = 17
_PREFERENCE_BAR_HALF_WIDTH = 42
_MIN_FULL_SCALE_WEIGHT = 4  # the weight that fills half a bar, unless another is larger
_LINEAGE_ROW_HEIGHT = 26
_ANCESTOR_ROW_HEIGHT = 53
_MAX_ANCESTOR_COUNT = 8
_FAVORITE_ROW_HEIGHT = 44
_FAVORITE_BUTTON_HEIGHT = 26


class _AncestorRow(NamedTuple):
    ancestor: Ancestor
    appearance: TankAppearance
    diff_lines: list[tuple[str, palette.Color]]


class BreedPanel:
    """The Breed tab, for interactive evolution."""

    def __init__(self, view: ViewState, breeding: BreedingController, favorites: FavoritesController) -> None:
        self._view = view
        self._breeding = breeding
        self._favorites = favorites
        self._page = _PAGES[0]
        self._ancestry_key: tuple[Replay, int] | None = None  # the replay and entity ID of `_ancestor_rows`
        self._ancestor_rows: list[_AncestorRow] = []

    def draw(self, canvas: Canvas, scene: Scene, rect: FRect) -> None:
        """Draw the tab for the selected tank of `scene` in `rect`."""
        self._draw_selected_tank(canvas, scene, rect)
        self._draw_rating_buttons(canvas, rect.move_to(y=rect.y + 48, height=BUTTON_HEIGHT))
        y = rect.y + 48 + BUTTON_HEIGHT + 10
        if self._breeding.latest:
            preferences_rect = rect.move_to(y=y, height=38 + _PREFERENCE_ROW_HEIGHT * len(PREFERENCE_LABELS))
            self._draw_preferences(canvas, preferences_rect)
            y = preferences_rect.bottom + 10
        canvas.draw_tabs(split_rect(rect.move_to(y=y, height=24), len(_PAGES)), _PAGES, self._page, self._open_page)
        page_rect = rect.move_to(y=y + 34, height=rect.bottom - y - 34)
        if self._page == "Shelf":
            self._draw_favorites(canvas, page_rect)
        elif self._page == "Families":
            self._draw_lineages(canvas, scene, page_rect)
        else:
            _draw_ancestors(canvas, self._get_ancestor_rows(scene), page_rect)

    def draw_rating_footer(self, canvas: Canvas, rect: FRect) -> FRect:
        """If a tank can be rated, draw the rating buttons at the bottom of another tab's `rect`. Return the rest."""
        if not self._can_rate:
            return rect
        self._draw_rating_buttons(canvas, rect.move_to(y=rect.bottom - BUTTON_HEIGHT + 4, height=BUTTON_HEIGHT))
        return rect.move_to(height=rect.height - BUTTON_HEIGHT - 6)

    @property
    def _can_rate(self) -> bool:
        return self._view.selected_index is not None and self._breeding.is_live

    def _open_page(self, page: str) -> None:
        self._page = page
        self._view.scroll_offset = 0

    def _add_favorite(self) -> None:
        self._favorites.add_selected_tank()
        self._open_page("Shelf")

    def _draw_selected_tank(self, canvas: Canvas, scene: Scene, rect: FRect) -> None:
        """Draw the selected tank's icon, name and distinctive traits, or a prompt if no tank is selected."""
        title = "Breed by hand"
        subtitle = "Click a tank that you like, or one that you don't."
        if (player_index := self._view.selected_index) is not None:
            entity_id = scene.get_entity_id(player_index)
            title = scene.get_label(player_index, 28)
            subtitle = _describe_distinctive_traits(scene.replay, entity_id)
            lineage_id = self._breeding.get_lineage_id(scene.replay, entity_id)
            if lineage_id is not None and not scene.replay.settings.has_niches:
                title = truncate_text(f"{title}, of the {get_lineage_name(lineage_id, scene.replay.settings)}s", 34)
        appearance = palette.FAINT if player_index is None else scene.get_appearance(player_index)
        canvas.draw_tank(appearance, rect.x + 20, rect.y + 20, 56)
        canvas.draw_text(title, rect.x + 54, rect.y + 10, 16, bold=True)
        canvas.draw_text(subtitle, rect.x + 54, rect.y + 30, 12, palette.MUTED)

    def _draw_rating_buttons(self, canvas: Canvas, rect: FRect) -> None:
        actions: dict[str, Action] = {
            "More like this": partial(self._breeding.rate_selected_tank, liked=True),
            "Fewer like this": partial(self._breeding.rate_selected_tank, liked=False),
            "Keep on shelf": self._add_favorite,
        }
        canvas.draw_buttons(split_rect(rect, len(actions)), actions, "More like this" if self._can_rate else None)

    def _draw_preferences(self, canvas: Canvas, rect: FRect) -> None:
        """Draw a signed bar for each preference weight, and its metric's value before the first rating and now."""
        weights = self._breeding.preferences
        canvas.draw_rect(rect, palette.BACKGROUND)
        heading = "YOUR WISHES" if weights else "YOUR CHOICES BECOME WISHES, WHICH STEER THE RUN"
        heading_right = canvas.draw_text(heading, rect.x + 10, rect.y + 16, 11, palette.MUTED, bold=True).right
        if weights and self._breeding.is_live:
            canvas.draw_button(FRect(heading_right + 10, rect.y + 6, 52, 20), "Undo", self._breeding.undo_change)
            canvas.draw_button(
                FRect(heading_right + 66, rect.y + 6, 56, 20), "Forget", self._breeding.clear_preferences
            )
        statistics = self._breeding.get_before_after_statistics() or ()
        column_xs = (rect.right - 52, rect.right - 10) if statistics else ()
        for title, x in zip(("before", "now"), column_xs, strict=False):
            canvas.draw_text(title, x, rect.y + 16, 11, palette.MUTED, anchor="midright")
        full_scale = max(_MIN_FULL_SCALE_WEIGHT, *(abs(weight) for _, weight in weights))
        for row, (key, weight) in enumerate(weights):
            y = rect.y + 40 + row * _PREFERENCE_ROW_HEIGHT
            track = FRect(0, 0, 2 * _PREFERENCE_BAR_HALF_WIDTH, 6).move_to(center=(rect.x + 128, y))
            signed_width = _PREFERENCE_BAR_HALF_WIDTH * weight / full_scale
            canvas.draw_rect(track, palette.RAISED_PANEL, 3)
            canvas.draw_rect(
                track.move_to(x=track.centerx + min(signed_width, 0), width=abs(signed_width)), palette.AMBER, 0
            )
            canvas.draw_rect(FRect(track.centerx - 0.5, y - 5, 1, 10), palette.MUTED, 0)
            negative_label, positive_label = PREFERENCE_LABELS[key]
            canvas.draw_text(
                negative_label, track.x - 6, y, 11, palette.TEXT if weight < 0 else palette.MUTED, anchor="midright"
            )
            canvas.draw_text(positive_label, track.right + 6, y, 11, palette.TEXT if weight > 0 else palette.MUTED)
            for stats, x, color in zip(
                statistics, column_xs, (palette.MUTED, palette.AMBER if weight else palette.MUTED), strict=False
            ):
                canvas.draw_text(METRICS[key].format_value(stats.metrics[key]), x, y, 11, color, anchor="midright")

    def _group_players_by_lineage(self, scene: Scene, settings: Settings) -> dict[int, list[int]]:
        """Return the player indices of each lineage in `scene`, if its lineage IDs mean the same under `settings`."""
        players: dict[int, list[int]] = {}
        if (scene.replay.settings.styles, scene.replay.settings.has_niches) == (settings.styles, settings.has_niches):
            for player_index in range(len(scene.poses)):
                lineage_id = self._breeding.get_lineage_id(scene.replay, scene.get_entity_id(player_index))
                if lineage_id is not None:
                    players.setdefault(lineage_id, []).append(player_index)
        return players

    def _draw_lineages(self, canvas: Canvas, scene: Scene, rect: FRect) -> None:
        """List the lineages in `scene`, and the largest others that fit, by their fraction of the latest generation."""
        if (latest := self._breeding.latest) is None:
            canvas.draw_placeholder("Only a run has families.", rect)
            return
        sizes = _count_lineage_sizes(latest)
        players_by_lineage = self._group_players_by_lineage(scene, latest.settings)
        canvas.draw_text("SHARE OF THE NEWEST GENERATION", rect.x, rect.y + 6, 11, palette.MUTED, bold=True)
        row_count = int(rect.height - 18) // _LINEAGE_ROW_HEIGHT
        # The dict union is an ordered set: the lineages in `scene` first, then the largest.
        lineage_ids = list(players_by_lineage | dict(sizes.most_common(row_count)))[:row_count]
        for index, lineage_id in enumerate(sorted(lineage_ids, key=lambda lineage_id: -sizes[lineage_id])):
            row = rect.move_to(y=rect.y + 18 + index * _LINEAGE_ROW_HEIGHT, height=_LINEAGE_ROW_HEIGHT)
            y = row.centery
            if players := players_by_lineage.get(lineage_id):
                if self._view.add_tank_region(canvas, row, players[0]) or self._view.selected_index in players:
                    canvas.draw_rect(row.inflate(12, 0), palette.RAISED_PANEL)
                canvas.draw_text(f"{len(players)} on show", row.right, y, 12, palette.MUTED, anchor="midright")
            color = _get_color(lineage_id, latest.settings)
            fraction = sizes[lineage_id] / latest.population.size
            canvas.draw_circle(row.x + 6, y, 5, color)
            canvas.draw_text(truncate_text(get_lineage_name(lineage_id, latest.settings), 17), row.x + 20, y)
            canvas.draw_progress_bar(FRect(row.x + 146, y - 3, 90, 6), fraction, color)
            fraction_text = _format_percentage(fraction) if fraction else "gone"
            canvas.draw_text(fraction_text, row.x + 276, y, 12, palette.MUTED, anchor="midright")

    def _get_ancestor_rows(self, scene: Scene) -> list[_AncestorRow]:
        """Return rows for the selected tank of `scene` and its ancestors, newest first. The last result is cached."""
        if (player_index := self._view.selected_index) is None:
            return []
        if self._ancestry_key != (key := (scene.replay, scene.get_entity_id(player_index))):
            ancestry = self._breeding.get_ancestry(*key, _MAX_ANCESTOR_COUNT)
            appearances = [scene.get_appearance(player_index)]
            for ancestor in ancestry[1:]:
                color = _get_color(ancestor.lineage_id, ancestor.settings)
                appearances.append(build_brain_appearance(ancestor.brain, color, ancestor.settings))
            diffs = [
                _describe_diff(descendant, ancestor) for descendant, ancestor in zip_longest(ancestry, ancestry[1:])
            ]
            self._ancestry_key = key
            self._ancestor_rows = list(map(_AncestorRow, ancestry, appearances, diffs, strict=False))
        return self._ancestor_rows

    def _draw_favorites(self, canvas: Canvas, rect: FRect) -> None:
        """Draw the scrolling list of favorites, above the buttons that act on them."""
        favorites = self._favorites
        brains = favorites.brains
        if not brains:
            canvas.draw_placeholder("Tanks that you keep stay here, from run to run.", rect)
            return
        list_rect = rect.move_to(height=rect.height - 2 * _FAVORITE_BUTTON_HEIGHT - 12)
        rows = self._view.layout_scrolled_rows(canvas, list_rect, len(brains), _FAVORITE_ROW_HEIGHT)
        paths = list(brains)
        for index, row in rows.items():
            self._draw_favorite(canvas, paths[index], brains[paths[index]], row.move_to(height=row.height - 2))
        footer = rect.move_to(y=rect.bottom - _FAVORITE_BUTTON_HEIGHT, height=_FAVORITE_BUTTON_HEIGHT)
        count_text = format_count(len(brains), "favourite") + ("; scroll for more" if len(rows) < len(brains) else "")
        canvas.draw_text(count_text, *footer.midleft, 12, palette.MUTED)
        canvas.draw_button(split_rect(footer, 2)[1], "Battle of favourites", favorites.show_battle)
        if (path := favorites.selected_path) and path in brains:
            actions: dict[str, Action] = {
                "Name": favorites.name_input.begin_editing,
                "Fight": partial(favorites.start_duel, path),
                "Save": partial(favorites.export_brain, brains[path]),
                "Breed from": partial(favorites.inject_favorite, path),
                "Sure?" if favorites.is_confirming_removal else "Remove": partial(favorites.remove_favorite, path),
            }
            cells = split_rect_by_labels(footer.move(0, -_FAVORITE_BUTTON_HEIGHT - 6), list(actions))
            canvas.draw_buttons(cells, actions, active_label="Sure?")

    def _draw_favorite(self, canvas: Canvas, path: Path, brain: Brain, rect: FRect) -> None:
        """Draw the clickable list row of the favorite `brain` at `path`, with a text field while it is renamed."""
        favorites = self._favorites
        is_selected = path == favorites.selected_path
        if canvas.add_click_region(rect, partial(favorites.select_favorite, path)) or is_selected:
            canvas.draw_rect(rect, palette.RAISED_PANEL)
        canvas.draw_tank(_get_favorite_appearance(brain, favorites.get_lineage_id(path)), rect.x + 22, rect.centery, 52)
        if is_selected and favorites.name_input.text is not None:
            favorites.name_input.draw(canvas, rect.x + 50, rect.centery)
            detail = "type, then Enter"
        else:
            canvas.draw_text(truncate_text(brain.name, MAX_FAVORITE_NAME_LENGTH), rect.x + 50, rect.centery, bold=True)
            detail = format_count(len(brain.genes), brain.gene_name)
        canvas.draw_text(detail, rect.right - 8, rect.centery, 11, palette.MUTED, anchor="midright")


def _draw_ancestors(canvas: Canvas, rows: list[_AncestorRow], rect: FRect) -> None:
    """Draw `rows` top down, joined by lines that widen with the fraction of the population descended from each."""
    if not rows:
        canvas.draw_placeholder("Click one of a run's tanks to see its ancestors.", rect)
    for index, (ancestor, appearance, diff_lines) in enumerate(rows):
        x, y = rect.x + 20, rect.y + 10 + index * _ANCESTOR_ROW_HEIGHT
        if index + 1 < len(rows):
            width = 2 + 5 * rows[index + 1].ancestor.descendant_fraction
            canvas.draw_rect(FRect(x - width / 2, y, width, _ANCESTOR_ROW_HEIGHT), palette.FAINT, 0)
        canvas.draw_tank(appearance, x, y + 10, 60)
        name = truncate_text(get_lineage_name(ancestor.lineage_id, ancestor.settings), 17)
        name_right = canvas.draw_text(name, x + 32, y, bold=True).right
        canvas.draw_text(f"gen. {ancestor.generation_number:,}", name_right + 8, y + 1, 11, palette.MUTED)
        relation = f"ancestor of {_format_percentage(ancestor.descendant_fraction)}" if index else "this tank"
        canvas.draw_text(relation, rect.right, y + 1, 11, palette.MUTED, anchor="midright")
        for line_index, (text, color) in enumerate(diff_lines):
            canvas.draw_text(truncate_text(text, 52), x + 32, y + 16 + 14 * line_index, 11, color)


def _describe_diff(descendant: Ancestor, ancestor: Ancestor | None) -> list[tuple[str, palette.Color]]:
    """Return one or two colored lines on how `descendant` differs from `ancestor`, which is None for a founder."""
    noun = descendant.brain.gene_name
    if ancestor is None:
        return [(f"The first of its line, with {format_count(len(descendant.brain.genes), noun)}", palette.MUTED)]
    new_signals, new_genes, removed_count = diff_genomes(ancestor.brain, descendant.brain)
    if not new_genes and not removed_count:
        radar_note = ", with other radar" if descendant.brain.radar != ancestor.brain.radar else ""
        return [(f"The same {noun}s{radar_note}", palette.MUTED)]
    counts = f"Gained {format_count(len(new_genes), noun)}, lost {removed_count}"
    summary = (f"{counts}; reads {new_signals[0]}", palette.BLUE) if new_signals else (counts, palette.MUTED)
    return [summary, *((f"New: {gene}", palette.GREEN) for gene in new_genes[:1])]


@lru_cache(maxsize=1)
def _describe_distinctive_traits(replay: Replay, entity_id: int) -> str:
    """Return a line on how tank `entity_id` differs from the others, worded as a change from zero weights."""
    traits = PreferenceWeights(**compute_distinctive_traits(replay, entity_id)).describe_change(PreferenceWeights())
    return f"Stands out as: {traits}" if traits else "Just like the others"


@lru_cache(maxsize=1)
def _count_lineage_sizes(generation: Generation) -> Counter[int]:
    return Counter(generation.population.headers["lineage_id"].tolist())


@lru_cache(maxsize=32)
def _get_favorite_appearance(brain: Brain, lineage_id: int) -> TankAppearance:
    return build_brain_appearance(brain, palette.get_lineage_color(lineage_id), DEFAULT_SETTINGS)


def _get_color(lineage_id: int, settings: Settings) -> palette.Color:
    """Return the color of `lineage_id`, which is a niche index if `settings` have niches."""
    return palette.get_niche_color(lineage_id) if settings.has_niches else palette.get_lineage_color(lineage_id)


def _format_percentage(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "<1%"
