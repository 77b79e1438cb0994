"""The RGB colors of the window, videos and charts."""

import colorsys
from functools import lru_cache

type Color = tuple[int, int, int]

BACKGROUND = (11, 15, 22)
PANEL = (20, 26, 37)
RAISED_PANEL = (33, 42, 58)
GROUND = (45, 53, 62)  # the arena's floor
GRID = (29, 39, 53)
SOLID = (92, 106, 132)
WALL = (152, 168, 194)
TEXT = (228, 234, 244)
MUTED = (140, 153, 175)
FAINT = (84, 96, 118)
AMBER = (255, 190, 84)
GREEN = (104, 222, 154)
RED = (255, 110, 110)
BLUE = (102, 184, 255)
FIRE = (255, 150, 60)
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
#: For tanks, niches and the first lineages. Color-blind viewers can distinguish them, the first eight best.
DISTINCT_COLORS = (
    *((106, 150, 255), (223, 46, 122), (46, 199, 118), (227, 230, 44)),
    *((217, 112, 55), (217, 118, 192), (126, 91, 255), (98, 255, 255)),
    *((224, 178, 62), (189, 229, 193), (186, 175, 255), (32, 124, 118)),
)
#: Each team's name and color. They also differ in lightness, so that color-blind viewers can distinguish them.
TEAM_COLORS = (
    *(("Red", (255, 84, 72)), ("Blue", (70, 150, 255)), ("Yellow", (255, 232, 60)), ("White", (244, 244, 244))),
    *(("Teal", (0, 150, 140)), ("Violet", (130, 60, 235)), ("Mint", (140, 240, 170)), ("Pink", (240, 160, 220))),
)
#: By source of income or cost in the energy ledger.
ENERGY_COLORS = {
    **{"pool": (60, 200, 190), "harvest": (60, 200, 190), "hits": GREEN, "wounds": RED, "clock": MUTED},
    **{"treads": BLUE, "turret": (255, 128, 208), "gun": AMBER, "sensors": (164, 118, 255)},
}


@lru_cache(maxsize=4096)
def get_lineage_color(lineage_id: int) -> Color:
    """Return the color of `lineage_id`. Consecutive IDs get distant hues, by steps of the golden ratio."""
    if 0 <= lineage_id < len(DISTINCT_COLORS):
        return DISTINCT_COLORS[lineage_id]
    hue = 0.55 + lineage_id * 0.6180339887
    lightness = (0.62, 0.5, 0.74)[lineage_id % 3]
    red, green, blue = colorsys.hls_to_rgb(hue % 1, lightness, 0.68)
    return round(red * 255), round(green * 255), round(blue * 255)


def get_niche_color(niche_index: int | None) -> Color:
    """Return the color of a league's `niche_index`, or the text color for None, a tank outside the league."""
    return TEXT if niche_index is None else get_lineage_color(niche_index)


@lru_cache(maxsize=4096)
def mix_colors(start: Color, end: Color, fraction: float) -> Color:
    """Return the linear interpolation from `start` to `end` at `fraction`, from 0 to 1."""
    red, green, blue = (round(a + (b - a) * fraction) for a, b in zip(start, end, strict=True))
    return red, green, blue


def to_css_color(color: Color) -> str:
    """Return `color` as "#rrggbb"."""
    return "#" + bytes(color).hex()
