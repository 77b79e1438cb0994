"""The tabs that change the run: Settings, generated from the settings model, and Variants."""

import math
from functools import partial

from pygame import FRect

import maps
from arena.settings import VARIANTS
from arena.settings.model import MIN_ACCELERATION_TIME, Dependency, GreaterThan, SettingInfo, Settings, list_settings
from arena.settings.resolution import compute_rounded_values
from arena.settings.sensors import SENSORS
from arena.settings.variants import find_variant_name
from arena.support.palette import AMBER, MUTED, PANEL
from arena.viewer.run_control import RunController
from arena.viewer.widgets import Canvas, layout_button_grid, split_rect

_SLIDER_STEP_COUNT = 200
_SCALE_FACTORS = {"½": 0.5, "×2": 2}
_SECONDARY_PAGES = {"hit_debit": "Energy", "team_size": "Teams", "friendly_fire": "Teams"}  # these appear on two pages
_TEAM_SENSOR_KEYS = {key for sensor in SENSORS if sensor.needs_teams for key in (sensor.key, f"{sensor.key}_cost")}
_MAX_NARROW_LABEL_LENGTH = 12  # characters that fit on a button in a row of four


def get_setting_page(setting: SettingInfo) -> str:
    """Return the page that lists `setting`: its group, except for team sensors, which would overflow theirs."""
    return "Teams" if setting.key in _TEAM_SENSOR_KEYS else setting.group


def describe_dependency(dependency: Dependency) -> str:
    """Return `dependency` as a phrase such as "Only if score is style"."""
    return "Only if " + ", or ".join(
        f"{key.replace('_', ' ')} is {_describe_values(key, values)}" for key, values in dependency.alternatives.items()
    )


def _describe_values(key: str, values: tuple[object, ...] | GreaterThan) -> str:
    """Describe `values` of the setting `key`, by exclusion if that is shorter."""
    if isinstance(values, GreaterThan):
        return f"above {values.threshold}"
    excluded = [choice for choice in Settings.get_choices(key) if choice not in values]
    if len(values) > 2 and len(excluded) == 1:
        return f"not {excluded[0]}"
    return " or ".join("on" if value is True else str(value) for value in values)


def _constrain_value(setting: SettingInfo, value: float) -> float:
    """Clamp `value` to the range of `setting`, convert it to its type, and round it to the engine's resolution."""
    value = setting.value_type(min(max(value, setting.minimum), setting.maximum))
    if setting.key.endswith("acceleration_time") and value < MIN_ACCELERATION_TIME:
        return 0.0
    return compute_rounded_values({setting.key: value}).get(setting.key, value)


def _to_setting_value(setting: SettingInfo, fraction: float) -> float:
    """Map a slider's `fraction` to a value of `setting`. The scale is cubic, because typical values are small."""
    fraction = round(fraction * _SLIDER_STEP_COUNT) / _SLIDER_STEP_COUNT
    value = setting.minimum + (setting.maximum - setting.minimum) * fraction**3
    return _constrain_value(setting, round(value) if setting.value_type is int else float(f"{value:.2g}"))


def _to_slider_fraction(setting: SettingInfo, value: float) -> float:
    """Return the slider position (0 to 1) of `value`. This inverts the cubic scale of `_to_setting_value`."""
    return math.cbrt((value - setting.minimum) / (setting.maximum - setting.minimum))


class SettingsPanel:
    """The Settings tab: a page for each group of settings, and a control for each setting."""

    def __init__(self, run: RunController) -> None:
        self._run = run
        self._page: str | None = None  # chosen when the tab first opens

    def draw(self, canvas: Canvas, rect: FRect) -> None:
        """Draw the page selector and the open page in `rect`. Settings with unmet dependencies are dimmed."""
        settings = self._run.settings
        self._page = self._page or ("Energy" if settings.economy == "energy" else "Radar")
        pages = dict.fromkeys(map(get_setting_page, list_settings()))
        top_count = math.ceil(len(pages) / 2)  # a third row would leave too little height for the longest page
        cells = layout_button_grid(rect, rect.y, top_count, top_count)
        cells += layout_button_grid(rect, cells[-1].bottom + 4, len(pages) - top_count, top_count)
        canvas.draw_tabs(cells, pages, self._page, self._open_page, "page")
        y = cells[-1].bottom + 14
        font_size = math.floor(11 * canvas.scale) / canvas.scale  # rounded up, it would wrap and overflow the page
        for setting in list_settings():
            if self._page not in (get_setting_page(setting), _SECONDARY_PAGES.get(setting.key)):
                continue
            canvas.draw_text(setting.key.replace("_", " ").capitalize(), rect.x, y + 8, 13, bold=True)
            draw_control = self._draw_number if setting.value_type in (int, float) else self._draw_choice
            description = setting.description
            controls_top = y + 22 + canvas.measure_text(description, font_size, rect.width)[1]
            bottom = draw_control(canvas, setting, rect.move_to(y=y), controls_top)
            if unmet := setting.get_unmet_dependencies(settings):
                canvas.dim_rect(FRect(rect.x, y - 2, rect.width, bottom - y + 4), PANEL, 160)
                description = describe_dependency(unmet[0])
            canvas.draw_text(description, rect.x, y + 18, font_size, MUTED, anchor="topleft", wrap=rect.width)
            y = bottom + 8

    def _open_page(self, page: str) -> None:
        self._page = page

    def _draw_number(self, canvas: Canvas, setting: SettingInfo, rect: FRect, top: float) -> float:
        """Draw the value of `setting` in `rect`, and its slider and buttons from `top`. Return their bottom edge."""

        def set_fraction(fraction: float) -> None:
            self._run.set_setting(setting.key, _to_setting_value(setting, fraction))

        value = getattr(self._run.settings, setting.key)
        track = FRect(rect.x + 7, top, rect.width - 84, 16)
        dragged_fraction = canvas.draw_slider(track, setting.key, _to_slider_fraction(setting, value), set_fraction)
        if dragged_fraction is not None:
            value = _to_setting_value(setting, dragged_fraction)
        canvas.draw_text(f"{value:,g} {setting.unit}", rect.right, rect.y + 8, 12, AMBER, anchor="midright")
        actions = {label: partial(self._scale_value, setting, factor) for label, factor in _SCALE_FACTORS.items()}
        canvas.draw_buttons(split_rect(FRect(rect.right - 62, track.y - 2, 62, 20), 2), actions, group=setting.key)
        return track.bottom

    def _draw_choice(self, canvas: Canvas, setting: SettingInfo, rect: FRect, top: float) -> float:
        """Draw a button for each value of `setting`, in `rect` from `top`. Return the bottom edge of its row."""
        values: dict[str, object] = {choice: choice for choice in setting.choices} or {"off": False, "on": True}
        if setting.choices:
            column_count = 3 if max(map(len, values)) > _MAX_NARROW_LABEL_LENGTH else 4
            cells = layout_button_grid(rect, top, len(values), column_count)
        else:  # a boolean fits beside its name
            cells = split_rect(FRect(rect.right - 96, rect.y - 2, 96, 20), len(values))
        current = getattr(self._run.settings, setting.key)
        active_label = next((label for label, value in values.items() if value == current), None)
        actions = {label: partial(self._run.set_setting, setting.key, value) for label, value in values.items()}
        canvas.draw_buttons(cells, actions, active_label, setting.key)
        return max(cells[-1].bottom, top - 2)

    def _scale_value(self, setting: SettingInfo, factor: float) -> None:
        self._run.set_setting(setting.key, _constrain_value(setting, getattr(self._run.settings, setting.key) * factor))


def draw_presets_panel(canvas: Canvas, run: RunController, rect: FRect) -> None:
    """Draw the Variants tab in `rect`: buttons that apply a preset or a built-in map to `run`, or restart it."""
    cells = [FRect(rect.x, rect.y + 4 + 51 * row, 118, 34) for row in range(len(VARIANTS))]
    canvas.draw_tabs(cells, VARIANTS, find_variant_name(run.settings), run.apply_preset)
    for preset, cell in zip(VARIANTS.values(), cells, strict=True):
        canvas.draw_text(preset.description, cell.right + 10, cell.centery, 12, MUTED, wrap=rect.width - 128)
    y = cells[-1].bottom + 29
    canvas.draw_text("MAPS", rect.x, y, 11, MUTED, bold=True)
    cells = layout_button_grid(rect, y + 14, len(maps.BUILT_IN_MAPS))
    active_map = None if run.settings.rotation else run.game_map.name
    canvas.draw_tabs(cells, maps.BUILT_IN_MAPS, active_map, lambda name: run.set_map(maps.load(name)), "map")
    restart_rect = FRect(rect.x, cells[-1].bottom + 20, rect.width, 34)
    canvas.draw_button(restart_rect, "Start again from random brains", run.restart_population)
