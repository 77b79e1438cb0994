"""Rendering of the HTML templates, and the video clips that pages embed."""

import base64
from typing import NamedTuple

import jinja2

from arena.matches import Replay
from arena.rendering.video import encode_mp4
from arena.support import palette
from arena.world.constants import TICKS_PER_SECOND

_COLOR_NAMES = ("BACKGROUND", "PANEL", "RAISED_PANEL", "TEXT", "MUTED", "AMBER", "GREEN", "RED", "BLUE")
_VIDEO_WIDTH = 560  # pixels


class VideoClip(NamedTuple):
    title: str
    caption: str
    video: bytes  # MP4


def encode_clip(replay: Replay, caption: str, max_seconds: int, keep_end: bool = False) -> VideoClip:
    """Return the first `max_seconds` of `replay`, or the last if `keep_end`. `caption` gains the map and any cut."""
    excess_seconds = max((len(replay.frames) - 1) / TICKS_PER_SECOND - max_seconds, 0)
    if keep_end or not excess_seconds:
        video = encode_mp4(replay, _VIDEO_WIDTH, start=excess_seconds)
    else:
        video = encode_mp4(replay, _VIDEO_WIDTH, max_seconds)
    cut_note = f" The {'last' if keep_end else 'first'} {max_seconds} s." if excess_seconds else ""
    return VideoClip(replay.title, f"{caption}, on {replay.game_map.name}.{cut_note}", video)


def render_page(template_name: str, **context: object) -> str:
    """Return the HTML of the template `template_name`. Every value in `context` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("arena.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "commas": "{:,}".format}
    colors = {name.lower(): palette.to_css_color(getattr(palette, name)) for name in _COLOR_NAMES}
    html = environment.get_template(template_name).render(colors=colors, **context)
    return html.encode(errors="replace").decode()  # a file name may contain lone surrogates
