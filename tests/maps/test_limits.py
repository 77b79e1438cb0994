"""Grids at and beyond the size limits."""

import re

import numpy as np
import pytest

import maps
from arena.bsp import grids as bsp_grids
from arena.world.terrain import get_terrain
from maps import InputError, Map, grids
from maps.validation import MAX_GRID_BYTES, MAX_SIDE_LENGTH
from tests.maps.generated import format_moving_ai


def test_duel_runs_on_grid_of_1491_by_656(working_directory, thinktank):
    solid = np.ones((656, 1491), bool)
    solid[640:655, 1470:1490] = False
    (working_directory / "wide.map").write_text(format_moving_ai(solid))
    result = thinktank.get_json("duel hunter sentry --games 4 --map wide.map")
    assert result["wins"] + result["losses"] > 0


def test_largest_published_grid_is_within_limits():
    assert 6400 * grids.DEFAULT_CELL_SIZE <= MAX_SIDE_LENGTH
    assert MAX_GRID_BYTES > 4760 * (6400 + 2)


def test_coarsest_distance_field_yields_valid_spawn_points(monkeypatch):
    scale = 100
    monkeypatch.setattr(bsp_grids, "_MAX_DISTANCE_CELLS", bsp_grids._MAX_DISTANCE_CELLS / scale**2)
    side = MAX_SIDE_LENGTH // scale
    rows = ["." * 40 + "@" * (side // 40 - 40)] * (side // 40)
    spawn_points = get_terrain(Map(name="coarse", width=side, height=side, grid=rows), 100).packed_spawn_points
    assert spawn_points[:, 0].max() < 1600 - 14
    assert np.diff(np.unique(spawn_points[:, 0])).min() > 32


@pytest.mark.parametrize("size", ["", ":1000"])
def test_too_wide_grid_is_rejected_with_size_in_cells(working_directory, size):
    (working_directory / "long.map").write_text(format_moving_ai(np.zeros((1, 8123), bool)))
    with pytest.raises(InputError, match=r"^long\.map: width 8123 is out of range") as error:
        maps.load(f"long.map{size}")
    assert re.findall(r"\d[\d,]*\d", str(error.value)) == ["8123", "320" if size else "8,000"]


def test_grid_with_too_many_segments_is_rejected(working_directory):
    (working_directory / "board.map").write_text(
        "type octile\nheight 1500\nwidth 1500\nmap\n" + f"{'.@' * 750}\n{'@.' * 750}\n" * 750
    )
    with pytest.raises(InputError, match=r"^board\.map: it has more than the limit of 2,000,000"):
        maps.load("board.map")
