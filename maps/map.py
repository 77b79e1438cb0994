"""The validated, immutable `Map` type, and polygon geometry."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
import tomli_w
from pydantic import Field, model_validator

from classifier.jit import BoolArray
from maps import grids
from maps.validation import MAX_SEGMENTS, MAX_SIDE_LENGTH, TOO_MANY_WALLS_MESSAGE, StrictFloat, ValidatedModel

type Vertices = list[tuple[float, float]]  # of a polygon or a polyline, in order
type HalfPlane = tuple[float, float, float]  # normal x, normal y, offset: where normal · point >= offset
Point = tuple[StrictFloat, StrictFloat]
SideLength = Annotated[StrictFloat, Field(gt=0, le=MAX_SIDE_LENGTH)]


class Map(ValidatedModel):
    """A walled rectangle with polyline `walls`, polygon `solids` and a `grid` of cells. x is rightward, y downward."""

    name: str = Field(default="map", max_length=200)
    width: SideLength
    height: SideLength
    walls: tuple[Annotated[tuple[Point, ...], Field(min_length=2)], ...] = ()
    solids: tuple[Annotated[tuple[Point, ...], Field(min_length=3)], ...] = ()
    grid: tuple[str, ...] = ()
    cell: int = Field(default=grids.DEFAULT_CELL_SIZE, strict=True, ge=1, le=grids.MAX_CELL_SIZE)

    @cached_property
    def segments(self) -> grids.SegmentArray:
        """Every wall segment, including the border, as a read-only (n, 4) array of x1, y1, x2, y2."""
        border = ((0, 0), (self.width, 0), (self.width, self.height), (0, self.height))
        loops = [(*vertices, vertices[0]) for vertices in (self.solids if self.grid else (border, *self.solids))]
        edges = [(*start, *end) for line in (*loops, *self.walls) for start, end in pairwise(line)]
        segments = np.array(edges, np.float64).reshape(-1, 4)
        if self.grid:
            segments = np.vstack([grids.extract_boundary_segments(self.solid_cells) * self.cell, segments])
        segments.flags.writeable = False
        return segments

    @cached_property
    def solid_cells(self) -> BoolArray:
        """The (row, column) mask of the grid's solid cells."""
        return grids.parse_grid_rows(self.grid)

    def is_solid(self, x: float, y: float) -> bool:
        """Return whether the point (`x`, `y`) of the map is inside a solid or a solid cell."""
        is_outside = x >= self.width or y >= self.height
        if self.grid and (is_outside or self.solid_cells[int(y // self.cell), int(x // self.cell)]):
            return True
        return any(is_point_in_polygon(vertices, x, y) for vertices in self.solids)

    def with_changes(self, **changes: Any) -> Map:
        """Return a validated copy with the fields in `changes` replaced."""
        return Map.from_mapping(self.model_dump() | changes, self.name)

    def to_toml(self) -> str:
        """Return the text of a map file, with one wall or solid per line."""
        shape_fields = {"walls": self.walls, "solids": self.solids}
        lines = [tomli_w.dumps(self.model_dump(exclude=set(shape_fields), exclude_defaults=True))]
        for key, shapes in shape_fields.items():
            lines += [f"{key} = [", *(f"  {[list(point) for point in shape]}," for shape in shapes), "]"]
        return "\n".join(lines) + "\n"

    @cached_property
    def _json(self) -> str:
        return self.model_dump_json()

    def __hash__(self) -> int:
        return hash(self._json)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Map) and self._json == other._json

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        for key, shapes in ("walls", self.walls), ("solids", self.solids):
            for number, shape in enumerate(shapes, 1):
                for x, y in shape:
                    if not (0 <= x <= self.width and 0 <= y <= self.height):
                        raise ValueError(
                            f"{key}, item {number}: [{x:g}, {y:g}] is off the map; "
                            f"keep x within 0-{self.width:g} and y within 0-{self.height:g}"
                        )
        if self.grid and self.solid_cells.shape != (self.height / self.cell, self.width / self.cell):
            rows, columns = self.solid_cells.shape
            raise ValueError(
                f"grid: set width = {columns * self.cell} and height = {rows * self.cell} to match its size"
            )
        if not self.grid and self.cell != grids.DEFAULT_CELL_SIZE:
            raise ValueError(f"cell: only a grid has cells, got {self.cell}; remove it, or add a grid")
        if len(self.segments) > MAX_SEGMENTS:
            raise ValueError(TOO_MANY_WALLS_MESSAGE)
        return self


def is_point_in_polygon(vertices: tuple[Point, ...], x: float, y: float) -> bool:
    """Return whether (`x`, `y`) is inside the polygon `vertices`, by the even-odd rule."""
    edges = pairwise((*vertices, vertices[0]))
    crossings = ((y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1) for (x1, y1), (x2, y2) in edges)
    return sum(crossings) % 2 == 1


def clip_polygon(vertices: Vertices, half_plane: HalfPlane) -> Vertices:
    """Return the part of the polygon `vertices` that is in `half_plane` (Sutherland–Hodgman)."""
    normal_x, normal_y, offset = half_plane
    distances = [x * normal_x + y * normal_y - offset for x, y in vertices]
    clipped = []
    for index, (x, y) in enumerate(vertices):
        if (distances[index - 1] >= 0) != (distances[index] >= 0):
            start_x, start_y = vertices[index - 1]
            fraction = distances[index - 1] / (distances[index - 1] - distances[index])
            clipped.append((start_x + fraction * (x - start_x), start_y + fraction * (y - start_y)))
        if distances[index] >= 0:
            clipped.append((x, y))
    return clipped
