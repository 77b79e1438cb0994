"""Text in Open Sans, with fallback to system fonts for the characters that it lacks."""

import re
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import groupby, product
from typing import NamedTuple

import pygame
import pygame.freetype
from fontTools import unicodedata

from arena.support.palette import BACKGROUND, TEXT, Color


class _FontFace(NamedTuple):
    path: str
    script: str = "Latn"  # ISO 15924 code, which determines shaping and direction


@cache
def get_font_path(bold: bool = False) -> str:
    """Return the path of the default font's regular or `bold` face."""
    return str(
        distribution("ttf-opensans").locate_file(f"ttf_opensans/ttf/OpenSans-{'Bold' if bold else 'Regular'}.ttf")
    )


def get_font(size: int, bold: bool = False) -> pygame.Font:
    """Return the default font at `size` pixels, regular or `bold`."""
    return _load_font(_FontFace(get_font_path(bold)), size)


@lru_cache(maxsize=1024)
def render_text(text: str, size: int, color: Color = TEXT, bold: bool = False, wrap: int = 0) -> pygame.Surface:
    """Return a cached image of `text` at font `size` in `color`, wrapped at `wrap` pixels unless that is 0."""
    text = text.replace("\0", " ")[:1000].encode(errors="replace").decode()  # file names may hold lone surrogates
    default_font = get_font(size, bold)
    if text.isascii() or all(_find_font_face(character, bold).path == get_font_path(bold) for character in text):
        return default_font.render(text, True, color, wraplength=wrap)
    lines = _wrap_lines(text, size, bold, wrap)
    width = max(_measure_width(line, size, bold) for line in lines)
    image = pygame.Surface((width, default_font.get_linesize() * len(lines) + size // 6), pygame.SRCALPHA)
    for row, line in enumerate(lines):
        x, baseline_y = 0, row * default_font.get_linesize() + default_font.get_ascent()
        for font, run in _split_runs(line, size, bold):
            if font.size(run)[0]:
                x += image.blit(font.render(run, True, color), (x, baseline_y - font.get_ascent())).width
    return image


@lru_cache(maxsize=256)
def render_outlined_text(text: str, size: int, color: Color) -> pygame.Surface:
    """Return a cached image of bold `text` at font `size` in `color`, with a dark outline for any background."""
    thickness = max(1, round(size / 11))
    outline = render_text(text, size, BACKGROUND, True)
    image = pygame.Surface((outline.width + 2 * thickness, outline.height + 2 * thickness), pygame.SRCALPHA)
    image.fblits([(outline, offset) for offset in product((0, thickness, 2 * thickness), repeat=2)])
    image.blit(render_text(text, size, color, True), (thickness, thickness))
    return image


@lru_cache(maxsize=4096)
def _find_font_face(character: str, bold: bool) -> _FontFace:
    """Return the first face that has a glyph for `character`, or else the default face."""
    default_path = get_font_path(bold)
    if character.isascii() or not character.isprintable() or _has_glyph(default_path, character):
        return _FontFace(default_path)
    path = next((path for path in _list_system_fonts(bold) if _has_glyph(path, character)), None)
    return _FontFace(path, unicodedata.script(character)) if path else _FontFace(default_path)


def _split_runs(line: str, size: int, bold: bool) -> list[tuple[pygame.Font, str]]:
    """Split `line` into runs of one font. Spaces and combining marks stay in a run, to keep right-to-left order."""
    faces = [_find_font_face(character, bold) for character in line]
    for index in range(1, len(line)):
        is_inner_space = line[index] == " " and faces[index + 1 : index + 2] == [faces[index - 1]]
        if is_inner_space or unicodedata.script(line[index]) == "Zinh":  # the script code of combining marks
            faces[index] = faces[index - 1]
    runs = groupby(zip(faces, line, strict=True), lambda pair: pair[0])
    return [(_load_font(face, size), "".join(character for _, character in run)) for face, run in runs]


def _measure_width(line: str, size: int, bold: bool) -> int:
    return sum(font.size(run)[0] for font, run in _split_runs(line, size, bold))


def _wrap_lines(text: str, size: int, bold: bool, max_width: int) -> list[str]:
    """Split `text` into lines of at most `max_width` pixels (0: unlimited). A wider word breaks between characters."""
    lines = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in re.findall(r"\S+\s*", paragraph):
            for token in word if max_width and _measure_width(word, size, bold) > max_width else [word]:
                if max_width and lines[-1] and _measure_width(lines[-1] + token, size, bold) > max_width:
                    lines.append("")
                lines[-1] += token
    return lines


@lru_cache(maxsize=64)
def _load_font(face: _FontFace, size: int) -> pygame.Font:
    pygame.font.init()
    font = pygame.Font(face.path, size)
    if face.script != "Latn":
        font.set_script(face.script)
        if unicodedata.script_horizontal_direction(face.script, "LTR") == "RTL":
            font.set_direction(pygame.DIRECTION_RTL)
    return font


@cache
def _list_system_fonts(bold: bool) -> list[str]:
    """Return the paths of the system's fonts, with proportional sans-serif fonts first."""
    names = sorted(pygame.font.get_fonts(), key=lambda name: ("sans" not in name, "mono" in name, name))
    return list(dict.fromkeys(filter(None, (pygame.font.match_font(name, bold) for name in names))))


def _has_glyph(font_path: str, character: str) -> bool:
    font = _open_scalable_font(font_path)
    return font is not None and any(font.get_metrics(character))


@lru_cache(maxsize=128)  # each entry holds a file open
def _open_scalable_font(path: str) -> pygame.freetype.Font | None:
    """Return the font at `path`, or None if it is unreadable or has only fixed-size bitmaps."""
    pygame.freetype.init()
    try:
        font = pygame.freetype.Font(path, 12)
    except OSError, pygame.error:
        return None
    return font if font.scalable else None
