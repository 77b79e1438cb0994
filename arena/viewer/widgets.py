"""The viewer's immediate-mode widgets: a canvas, the controls that it draws, text entry and toasts.

Coordinates are in layout units, which scale with the window. At 1280×800 one unit is one pixel.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import pygame
from pygame import FRect

from arena.rendering.appearance import TankAppearance
from arena.rendering.tanks import render_tank_icon
from arena.rendering.text import get_font, render_text
from arena.support.palette import AMBER, BACKGROUND, FAINT, MUTED, PANEL, RAISED_PANEL, TEXT, WHITE, Color, mix_colors

type Point = tuple[float, float]
type Action = Callable[[], object]
type PointerHandler = Callable[[Point], object]  # receives the mouse position in layout units

DESIGN_SIZE = (1280, 800)
NO_MOUSE: Point = (-1, -1)  # the mouse position before the first mouse event
MARGIN = 12
BUTTON_HEIGHT = 28
TOAST_HEIGHT = 28
_SIDE_PANEL_WIDTH = 384
_HEADER_HEIGHT = 52
_FOOTER_HEIGHT = 86
_TOAST_SECONDS = 5


class Layout(NamedTuple):
    """The regions of the window."""

    toolbar: FRect
    header: FRect
    arena: FRect
    toast: FRect
    footer: FRect
    tabs: FRect
    side_panel: FRect

    @classmethod
    def from_size(cls, width: float, height: float) -> Layout:
        """Return the layout of a window of `width` × `height` units."""
        toolbar = FRect(MARGIN, 10, width - _SIDE_PANEL_WIDTH - 3 * MARGIN, 32)
        header = toolbar.move_to(y=toolbar.bottom, height=_HEADER_HEIGHT)
        footer = toolbar.move_to(y=height - _FOOTER_HEIGHT - 6, height=_FOOTER_HEIGHT)
        toast = toolbar.move_to(y=footer.y - TOAST_HEIGHT, height=TOAST_HEIGHT)
        arena = toolbar.move_to(y=header.bottom, height=toast.y - header.bottom)
        tabs = toolbar.move_to(x=toolbar.right + MARGIN, width=_SIDE_PANEL_WIDTH)
        side_panel = tabs.move_to(y=56, height=height - 56 - MARGIN)
        return cls(toolbar, header, arena, toast, footer, tabs, side_panel)

    def get_footer_button_rect(self, row: int) -> FRect:
        """Return the rectangle of the buttons at the left of the footer's `row`: 0 is upper, 1 is lower."""
        return FRect(self.footer.x + 10, self.footer.y + 10 + 38 * row, 268, BUTTON_HEIGHT)


class HitRegion(NamedTuple):
    """A rectangle that receives a mouse press, and then the motion and release of that press, even outside `rect`."""

    rect: FRect
    on_press: PointerHandler | None = None
    on_drag: PointerHandler | None = None
    on_release: PointerHandler | None = None


class Canvas:
    """One frame. Each control registers a hit region as it is drawn, so input always matches what is displayed.

    `button_rects` and `slider_rects` locate the frame's controls by key.
    """

    def __init__(self, surface: pygame.Surface, mouse: Point = NO_MOUSE, pressed: HitRegion | None = None) -> None:
        """Draw on `surface`. `mouse` is in pixels, and `pressed` is the region in which a mouse button is held."""
        self.surface = surface
        self.scale = min(surface.width / DESIGN_SIZE[0], surface.height / DESIGN_SIZE[1])
        self.layout = Layout.from_size(*self.to_units(surface.size))
        self.mouse = self.to_units(mouse)
        self.hit_regions: list[HitRegion] = []
        self.button_rects: dict[str, FRect] = {}
        self.slider_rects: dict[str, FRect] = {}
        self._pressed = pressed

    def to_units(self, pixel: Point) -> Point:
        """Convert `pixel`, a position or a size, to layout units."""
        return pixel[0] / self.scale, pixel[1] / self.scale

    def to_pixels(self, x: float, y: float) -> Point:
        """Convert (`x`, `y`) from layout units to pixels."""
        return x * self.scale, y * self.scale

    def to_pixel_rect(self, rect: FRect) -> pygame.Rect:
        """Convert `rect` to pixels. Edges are rounded, not sizes, so that adjacent rectangles leave no gap."""
        scale = self.scale  # round() would round halves to even, and collapse a line from 1.5 to 2.5
        left, top = math.floor(rect.left * scale + 0.5), math.floor(rect.top * scale + 0.5)
        right, bottom = math.floor(rect.right * scale + 0.5), math.floor(rect.bottom * scale + 0.5)
        return pygame.Rect(left, top, right - left, bottom - top)

    @contextmanager
    def clip_to(self, rect: FRect) -> Iterator[None]:
        """Restrict drawing to the intersection of `rect` and the current clip rectangle."""
        previous_clip = self.surface.get_clip()
        self.surface.set_clip(self.to_pixel_rect(rect).clip(previous_clip))
        yield
        self.surface.set_clip(previous_clip)

    def add_hit_region(self, rect: FRect, on_press: PointerHandler | None = None) -> bool:
        """Send presses in `rect` to `on_press`, or discard them if it is None. Return whether `rect` is hovered."""
        self.hit_regions.append(HitRegion(rect, on_press))
        return rect.collidepoint(self.mouse)

    def add_click_region(self, rect: FRect, action: Action, key: str = "") -> bool:
        """Call `action` on a press in `rect`. A `key` lists it in `button_rects`. Return whether it is hovered."""
        if key:
            self.button_rects[key] = rect
        return self.add_hit_region(rect, lambda _: action())

    def find_hit_region(self, point: Point) -> HitRegion | None:
        """Return the topmost region that contains `point`, if any."""
        return next((region for region in reversed(self.hit_regions) if region.rect.collidepoint(point)), None)

    def draw_rect(self, rect: FRect, color: Color, radius: float = 6, outline: float = 0) -> None:
        """Fill `rect`, with corners of `radius`. A nonzero `outline` draws only a border of that width."""
        width = max(1, round(outline * self.scale)) if outline else 0
        pygame.draw.rect(self.surface, color, self.to_pixel_rect(rect), width, round(radius * self.scale))

    def dim_rect(self, rect: FRect, color: Color, alpha: int) -> None:
        """Blend `color` over `rect`, with an `alpha` of 0 to 255."""
        pixel_rect = self.to_pixel_rect(rect)
        self.surface.blit(_render_tint(pixel_rect.size, color, alpha), pixel_rect)

    def draw_circle(self, x: float, y: float, radius: float, color: Color) -> None:
        """Fill an antialiased circle of `radius` around (`x`, `y`)."""
        pygame.draw.aacircle(self.surface, color, self.to_pixels(x, y), radius * self.scale)

    def draw_line(self, start: Point, end: Point, color: Color, width: float = 1) -> None:
        """Draw an antialiased line from `start` to `end`, at least one pixel wide."""
        pixel_width = max(1, round(width * self.scale))
        pygame.draw.aaline(self.surface, color, self.to_pixels(*start), self.to_pixels(*end), pixel_width)

    def draw_image(self, image: pygame.Surface, x: float, y: float, anchor: str = "center") -> FRect:
        """Draw `image` unscaled, with its `anchor` (a `Rect` attribute) at (`x`, `y`). Return its bounds."""
        pixel_rect = image.get_rect(**{anchor: self.to_pixels(x, y)})
        self.surface.blit(image, pixel_rect)
        return FRect(self.to_units(pixel_rect.topleft), self.to_units(pixel_rect.size))

    def draw_tank(self, appearance: TankAppearance | Color, x: float, y: float, size: float) -> None:
        """Draw a tank icon of `size` × `size` units around (`x`, `y`). A color as `appearance` gives a generic tank."""
        self.draw_image(render_tank_icon(appearance, round(size * self.scale)), x, y)

    def draw_text(
        self,
        text: str,
        x: float,
        y: float,
        size: float = 13,
        color: Color = TEXT,
        *,
        bold: bool = False,
        anchor: str = "midleft",
        wrap: float = 0,
    ) -> FRect:
        """Draw `text` with its `anchor` at (`x`, `y`), wrapped to a width of `wrap` if nonzero. Return its bounds."""
        image = render_text(text, round(size * self.scale), color, bold, round(wrap * self.scale))
        return self.draw_image(image, x, y, anchor)

    def measure_text(self, text: str, size: float, wrap: float) -> Point:
        """Return the width and height that `draw_text` gives `text` in a font of `size`, wrapped to `wrap`."""
        return self.to_units(render_text(text, round(size * self.scale), TEXT, False, round(wrap * self.scale)).size)

    def draw_placeholder(self, text: str, rect: FRect, size: float = 13) -> None:
        """Draw `text` in the center of `rect`, to explain why it has no content."""
        self.draw_text(text, *rect.center, size, MUTED, anchor="center")

    def draw_dialog(self, width: float, height: float) -> FRect:
        """Draw an empty dialog of `width` × `height` in the center of the arena, and return its rectangle."""
        rect = FRect(0, 0, width, height).move_to(center=self.layout.arena.center)
        self.draw_rect(rect, PANEL, 12)
        self.draw_rect(rect, FAINT, 12, outline=1)
        return rect

    def draw_button(self, rect: FRect, label: str, action: Action, is_active: bool = False, key: str = "") -> None:
        """Draw a button that calls `action`, highlighted if `is_active`. Its `key` defaults to `label`."""
        is_hovered = self.add_click_region(rect, action, key or label)
        pixel_rect = self.to_pixel_rect(rect)
        fill_color = mix_colors(AMBER if is_active else RAISED_PANEL, WHITE, 0.1 if is_hovered else 0)
        self.surface.blit(_render_button_face(pixel_rect.size, fill_color, self.scale), pixel_rect)
        text_color = BACKGROUND if is_active else TEXT if is_hovered else mix_colors(MUTED, TEXT, 0.6)
        self.draw_text(label, *rect.center, 12, text_color, bold=True, anchor="center")

    def draw_buttons(
        self, rects: Iterable[FRect], actions: Mapping[str, Action], active_label: str | None = None, group: str = ""
    ) -> None:
        """Draw a button in each of `rects` for each label in `actions`. With a `group`, its key is GROUP=LABEL."""
        for rect, (label, action) in zip(rects, actions.items(), strict=True):
            self.draw_button(rect, label, action, label == active_label, f"{group}={label}" if group else label)

    def draw_tabs(
        self,
        rects: Iterable[FRect],
        labels: Iterable[str],
        active_label: str | None,
        on_select: Callable[[str], object],
        group: str = "",
    ) -> None:
        """Draw mutually exclusive buttons, as `draw_buttons` does. A click passes one of `labels` to `on_select`."""
        self.draw_buttons(rects, {label: partial(on_select, label) for label in labels}, active_label, group)

    def draw_progress_bar(self, rect: FRect, fraction: float, color: Color, track_color: Color = BACKGROUND) -> None:
        """Fill `rect` with `track_color`, and `fraction` of it (at most 1) from the left with `color`."""
        self.draw_rect(rect, track_color, rect.height / 2)
        self.draw_rect(rect.move_to(width=rect.width * min(fraction, 1)), color, rect.height / 2)

    def draw_slider(
        self, rect: FRect, key: str, fraction: float, on_change: Callable[[float], object], is_live: bool = False
    ) -> float | None:
        """Draw a slider across `rect` with its handle at `fraction` (0 to 1). A press moves the handle to the mouse.

        `on_change` receives the new fraction once, on release, or throughout the drag if `is_live`.
        Returns the fraction under the mouse during a drag, and otherwise None.
        """

        def get_fraction(point: Point) -> float:
            return min(max((point[0] - rect.x) / rect.width, 0), 1)

        def apply_change(point: Point) -> None:
            on_change(get_fraction(point))

        bounds = rect.inflate(16, 0)  # includes the handle at either end
        self.slider_rects[key] = rect
        self.hit_regions.append(
            HitRegion(bounds, apply_change, apply_change) if is_live else HitRegion(bounds, on_release=apply_change)
        )
        is_dragged = self._pressed is not None and self._pressed.rect == bounds
        fraction = get_fraction(self.mouse) if is_dragged else fraction
        self.draw_progress_bar(rect.inflate(0, 4 - rect.height), fraction, MUTED, RAISED_PANEL)
        handle_color = AMBER if is_dragged or bounds.collidepoint(self.mouse) else TEXT
        self.draw_circle(rect.x + rect.width * fraction, rect.centery, 6, handle_color)
        return fraction if is_dragged else None

    def draw_scroll_bar(self, viewport: FRect, offset: float, content_height: float) -> None:
        """If `content_height` overflows `viewport`, draw a thumb at its right for content scrolled by `offset`."""
        if content_height > viewport.height + 1:
            visible_fraction = viewport.height / content_height
            top = viewport.y + offset * visible_fraction
            self.draw_rect(FRect(viewport.right + 4, top, 3, viewport.height * visible_fraction), FAINT, 1)


@lru_cache(maxsize=64)
def _render_button_face(size: tuple[int, int], color: Color, scale: float) -> pygame.Surface:
    """Return a rounded rectangle of `size` pixels, antialiased by 3× supersampling."""
    supersampled = pygame.Surface((3 * size[0], 3 * size[1]), pygame.SRCALPHA)
    supersampled.fill((*color, 0))
    pygame.draw.rect(supersampled, color, supersampled.get_rect(), border_radius=round(18 * scale))
    return pygame.transform.smoothscale(supersampled, size)


@lru_cache(maxsize=4)
def _render_tint(size: tuple[int, int], color: Color, alpha: int) -> pygame.Surface:
    tint = pygame.Surface(size, pygame.SRCALPHA)
    tint.fill((*color, alpha))
    return tint


def split_rect(rect: FRect, count: int, gap: float = 4) -> list[FRect]:
    """Return `count` columns of `rect`, of equal width and `gap` apart."""
    width = (rect.width - gap * (count - 1)) / count
    return [FRect(rect.x + index * (width + gap), rect.y, width, rect.height) for index in range(count)]


def split_rect_by_labels(rect: FRect, labels: Sequence[str], gap: float = 4) -> list[FRect]:
    """Return a column of `rect` for the button of each of `labels`, with equal padding around every label."""
    widths = [get_font(12, bold=True).size(label)[0] for label in labels]
    padding = (rect.width + gap - sum(widths)) / len(labels)
    edges = accumulate((width + padding for width in widths), initial=rect.x)
    return [FRect(left, rect.y, right - left - gap, rect.height) for left, right in pairwise(edges)]


def layout_button_grid(rect: FRect, top: float, count: int, column_count: int = 4) -> list[FRect]:
    """Return `count` button rectangles in row-major order, which span the width of `rect` from `top` downward."""
    columns = split_rect(FRect(rect.x, top, rect.width, BUTTON_HEIGHT), min(count, column_count))
    return [
        columns[index % column_count].move(0, index // column_count * (BUTTON_HEIGHT + 4)) for index in range(count)
    ]


def truncate_text(text: str, max_length: int) -> str:
    """Return `text`, shortened with an ellipsis if it has more than `max_length` characters."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count} {noun}" + ("" if count == 1 else "s")


class TextInput:
    """A single-line text field that captures the keyboard while it is open."""

    def __init__(self, max_length: int, on_submit: Callable[[str], object]) -> None:
        """Accept up to `max_length` characters. `on_submit` receives the stripped text, unless that is empty."""
        self.text: str | None = None  # None while the field is closed
        self._max_length = max_length
        self._on_submit = on_submit

    def begin_editing(self) -> None:
        """Open the field, empty."""
        self.text = ""

    def cancel_editing(self) -> None:
        """Close the field and discard its text."""
        self.text = None

    def handle_event(self, event: pygame.Event) -> bool:
        """Apply `event`, and return whether it was consumed. Enter or a click submits the text, and Esc cancels."""
        if self.text is None or event.type not in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN):
            return False
        if event.type == pygame.MOUSEBUTTONDOWN or event.key in (pygame.K_RETURN, pygame.K_KP_ENTER):
            submitted = self.text.strip()
            self.text = None
            if submitted:
                self._on_submit(submitted)
        elif event.key == pygame.K_ESCAPE:
            self.cancel_editing()
        elif event.key == pygame.K_BACKSPACE:
            self.text = self.text[:-1]
        elif event.unicode.isprintable():
            self.text = (self.text + event.unicode)[: self._max_length]
        return event.type == pygame.KEYDOWN

    def draw(self, canvas: Canvas, x: float, y: float) -> None:
        """Draw the text and a caret on `canvas`, with the left edge centered on (`x`, `y`)."""
        canvas.draw_text(f"{self.text}|", x, y, 13, AMBER, bold=True)


class Toasts:
    """The most recent status message, which expires after `_TOAST_SECONDS`."""

    def __init__(self) -> None:
        self._text = ""
        self._expiry_time = -math.inf

    def show_message(self, text: str) -> None:
        """Replace the current message with `text`."""
        self._text = text
        self._expiry_time = time.monotonic() + _TOAST_SECONDS

    def clear_message(self) -> None:
        """Remove the current message."""
        self._text = ""

    @property
    def current_message(self) -> str:
        """The message to display, or "" if there is none."""
        return self._text if time.monotonic() < self._expiry_time else ""


def draw_toast(canvas: Canvas, text: str, at_top: bool = False) -> None:
    """Draw `text` below the arena, which it overlaps only if it wraps, or over the arena's top if `at_top`."""
    arena = canvas.layout.arena
    anchor, y = ("midtop", arena.y + 54) if at_top else ("midbottom", canvas.layout.toast.bottom - 6)
    bounds = FRect((0, 0), canvas.measure_text(text, 13, arena.width - 24)).move_to(**{anchor: (arena.centerx, y)})
    canvas.draw_rect(bounds.inflate(24, 14 if at_top else 6), RAISED_PANEL, 8)
    canvas.draw_text(text, *bounds.topleft, anchor="topleft", wrap=arena.width - 24)
