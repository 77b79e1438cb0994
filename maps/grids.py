"""Grids of open and solid cells: their text form, their boundary segments, and the Moving AI `.map` format."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from classifier.jit import BoolArray, FloatArray, IntArray
from maps.validation import MAX_SEGMENTS, TOO_MANY_WALLS_MESSAGE, InputError, check_side_lengths

type SegmentArray = FloatArray  # (n, 4): x1, y1, x2, y2

DEFAULT_CELL_SIZE, MAX_CELL_SIZE = 40, 1000  # units
OPEN_CHARACTERS, SOLID_CHARACTERS = ".GS", "@OTW"
_INVALID_CHARACTER = re.compile(f"[^{OPEN_CHARACTERS}{SOLID_CHARACTERS}]", re.ASCII | re.IGNORECASE)
_HEADER = {"type octile": r"type\s+\w+", "height H": r"height\s+([0-9]{1,9})", "width W": r"width\s+([0-9]{1,9})"}


def parse_moving_ai(text: str, source: object, cell_size: int = DEFAULT_CELL_SIZE) -> dict[str, Any]:
    """Return the `Map` fields of the Moving AI file `text`, with cells of `cell_size` units. Errors name `source`."""
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    sizes: list[int] = []
    for index, (expected, pattern) in enumerate([*_HEADER.items(), ("map", "map")]):
        line_number, line = lines[index] if index < len(lines) else (index + 1, "")
        if not (match := re.fullmatch(pattern, line.lower())):
            raise InputError(
                f"{source}: line {line_number}: expected {expected!r}, got {line[:40]!r}; correct the header"
            )
        sizes += map(int, match.groups())
    height, width = sizes
    rows = lines[4:]
    check_side_lengths(source, {"height": (height, cell_size), "width": (width, cell_size)})
    if len(rows) != height:
        raise InputError(f"{source}: expected {height} rows, got {len(rows)}; correct the rows or the header's height")
    for line_number, row in rows:
        if error := _find_row_error(row, width):
            raise InputError(f"{source}: line {line_number}: {error}")
    grid = [row.upper() for _, row in rows]
    return {"width": width * cell_size, "height": height * cell_size, "cell": cell_size, "grid": grid}


def _find_row_error(row: str, width: int) -> str | None:
    """Return an error message if `row` has an invalid character or is not `width` cells long, or else None."""
    if match := _INVALID_CHARACTER.search(row):
        return (
            f"column {match.start() + 1} has {match[0]!r}; "
            f"use one of {OPEN_CHARACTERS} for open or {SOLID_CHARACTERS} for solid"
        )
    return None if len(row) == width else f"expected {width} cells, got {len(row)}; correct the row's length"


def parse_grid_rows(rows: Sequence[str]) -> BoolArray:
    """Return the (row, column) mask of the solid cells in `rows`. Raises ValueError for an invalid row."""
    for row_number, row in enumerate(rows, 1):
        if error := _find_row_error(row, len(rows[0])):
            raise ValueError(f"grid, item {row_number}: {error}")
    cells = np.frombuffer("".join(rows).upper().encode(), np.uint8).reshape(len(rows), len(rows[0]))
    return np.isin(cells, list(SOLID_CHARACTERS.encode()))


def format_grid_rows(solid: BoolArray) -> list[str]:
    """Return the (row, column) mask `solid` as rows of text; the inverse of `parse_grid_rows`."""
    characters = np.where(solid, SOLID_CHARACTERS[0].encode(), OPEN_CHARACTERS[0].encode())
    return [row.tobytes().decode() for row in characters]


def extract_boundary_segments(solid: BoolArray) -> SegmentArray:
    """Return the boundary of the mask `solid`, in cell units. Collinear edges that face the same way are merged."""
    padded = np.pad(solid, 1, constant_values=True).astype(np.int8)
    # The vertical edges are the horizontal edges of the transpose, with x and y swapped back.
    return np.vstack([_find_horizontal_edges(padded), _find_horizontal_edges(padded.T)[:, [1, 0, 3, 2]]])


def _find_horizontal_edges(padded: IntArray) -> SegmentArray:
    """Return the merged horizontal edges of `padded`, a 0/1 grid with a solid border of one cell."""
    # ±1 where a cell differs from the one below. A segment is a run of equal nonzero values in a row.
    normals = np.diff(padded, axis=0)
    changes = normals[:, 1:] != normals[:, :-1]
    if np.count_nonzero(changes) > 2 * MAX_SEGMENTS:  # two per segment; listing more would take gigabytes
        raise ValueError(TOO_MANY_WALLS_MESSAGE)
    y, x1 = np.nonzero(changes & (normals[:, 1:] != 0))
    _, x2 = np.nonzero(changes & (normals[:, :-1] != 0))
    return np.column_stack([x1, y, x2, y])
