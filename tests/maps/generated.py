"""Generators of map files that are much larger or more detailed than the built-in maps."""

import math
from itertools import groupby

import numpy as np


def make_scattered_cells(height, width):
    return np.random.default_rng(height).random((height, width)) < 0.1


def make_walled_cells(height, width):
    """Return a mask of 8 × 8 rooms with random doors. Many of its BSP splits have equal costs."""
    rows, columns = np.indices((height, width))
    return ((rows % 8 == 0) | (columns % 8 == 0)) & (np.random.default_rng(height).random((height, width)) < 0.8)


def format_moving_ai(solid):
    rows = ["".join("@" if cell else "." for cell in row) for row in solid]
    return "\n".join(["type octile", f"height {len(rows)}", f"width {len(rows[0])}", "map", *rows, ""])


def measure_boundary(solid):
    """Return the number of boundary segments of the mask `solid`, and their total length in cells."""
    count = length = 0
    for rows in solid.tolist(), solid.T.tolist():
        outside = [True] * len(rows[0])
        for above, below in zip([outside, *rows], [*rows, outside], strict=True):
            for (is_solid_above, is_solid_below), run in groupby(zip(above, below, strict=True)):
                if is_solid_above != is_solid_below:
                    count += 1
                    length += len(list(run))
    return count, length


def format_round_pillars(side_count):
    """Return the TOML of three pillars with `side_count` sides. Rounding removes processor-dependent digits."""
    angles = [math.tau * side / side_count for side in range(side_count)]
    pillars = [
        [[round(x + radius * math.cos(angle), 6), round(y + radius * math.sin(angle), 6)] for angle in angles]
        for x, y, radius in ((200, 150, 40), (400, 300, 70), (620, 450, 25))
    ]
    return f"width = 800\nheight = 600\nsolids = {pillars}\n"
