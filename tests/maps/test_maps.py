"""Loading and validating built-in, generated, TOML and Moving AI maps."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import arena
import maps
from arena.rendering.scene import Camera
from arena.rendering.terrain import render_background
from arena.storage.replay_file import load_replay
from arena.support.palette import SOLID
from arena.world.terrain import get_terrain, get_walls
from maps import InputError, Map, grids
from tests.bsp.reference import compute_first_hits, make_random_rays, to_geometries
from tests.maps import generated
from tests.scenes import IDLE

GRID = "type octile\nheight 3\nwidth 4\nmap\n....\n.@@.\n....\n"


def get_spawn_positions(game_map, tank_count=8, seed_count=20):
    settings = arena.Settings(time_limit=1)
    return np.array(
        [
            arena.battle([IDLE] * tank_count, game_map, seed, True, settings).frames.position[0]
            for seed in range(seed_count)
        ]
    )


def check_spawn_positions(game_map, tank_count=8, seed_count=20):
    walls = shapely.STRtree(to_geometries(game_map.segments))
    for positions in get_spawn_positions(game_map, tank_count, seed_count):
        assert not walls.query(shapely.points(positions), "dwithin", 14).size
        assert (np.hypot(*(positions[:, None] - positions).T) < 28).sum() == tank_count
        assert not any(game_map.is_solid(x, y) for x, y in positions)


def check_rays_and_battle(game_map):
    rays = make_random_rays(game_map, 10_000)
    np.testing.assert_allclose(
        get_walls(game_map).first_hit(rays), compute_first_hits(game_map.segments, rays), atol=1e-9
    )
    check_spawn_positions(game_map, seed_count=3)
    assert arena.battle(["patrol"] * 8, game_map).stats["moving"].min() > 0


@pytest.mark.parametrize(
    ("make_cells", "height", "width"),
    [
        (generated.make_walled_cells, 32, 32),
        (generated.make_walled_cells, 63, 161),
        (generated.make_scattered_cells, 512, 512),
    ],
)
def test_large_grid_agrees_with_shapely_and_runs_battle(working_directory, make_cells, height, width):
    solid = make_cells(height, width)
    (working_directory / "large.map").write_text(generated.format_moving_ai(solid))
    game_map = maps.load("large.map")
    length = abs(game_map.segments[:, 2:] - game_map.segments[:, :2]).sum() / game_map.cell
    assert np.array_equal(game_map.solid_cells, solid)
    assert (len(game_map.segments), length) == generated.measure_boundary(solid)
    check_rays_and_battle(game_map)


@pytest.mark.parametrize("side_count", [8, 1000])
def test_round_pillars_agree_with_shapely_and_run_battle(working_directory, side_count):
    (working_directory / "round.toml").write_text(generated.format_round_pillars(side_count))
    game_map = maps.load("round.toml")
    assert len(game_map.segments) == 3 * side_count + 4
    check_rays_and_battle(game_map)


@pytest.mark.parametrize(
    "name", [*maps.BUILT_IN_MAPS, *(f"{kind}:{seed}" for kind in maps.GENERATORS for seed in range(6))]
)
def test_built_in_or_generated_map_is_connected_and_round_trips(name, working_directory):
    game_map = maps.load(name)
    check_spawn_positions(game_map, seed_count=5)
    blocked = shapely.union_all([*to_geometries(game_map.segments), *map(shapely.Polygon, game_map.solids)]).buffer(18)
    assert get_terrain(game_map, 8).open_area > (shapely.box(0, 0, 800, 600) - blocked).area
    (working_directory / "copy.toml").write_text(game_map.to_toml())
    assert maps.load("copy.toml") == game_map


@pytest.mark.parametrize("generate", maps.GENERATORS.values())
def test_generator_is_determined_by_seed(generate):
    assert generate(1) == generate(1)
    assert len({generate(seed).segments.tobytes() for seed in range(10)}) == 10


def test_tanks_spawn_outside_enclosed_regions_and_solids():
    narrow_gap = Map(width=800, height=600, walls=[[(300, 0), (300, 286)], [(300, 313), (300, 600)]])
    assert get_spawn_positions(narrow_gap)[..., 0].min() > 300
    large_solid = Map(width=800, height=600, solids=[[(60, 60), (740, 60), (740, 540), (60, 540)]])
    check_spawn_positions(large_solid)


def test_small_map_fills_to_capacity_and_rejects_more_tanks():
    check_spawn_positions(Map(width=140, height=110), tank_count=12)
    for game_map in Map(width=140, height=110), Map(width=20, height=20), Map(width=40, height=40, grid=["@"]):
        with pytest.raises(InputError, match=r"has room for \d+ tanks, not 13"):
            get_spawn_positions(game_map, 13)


@pytest.mark.parametrize(
    "text", [GRID, "\ufeff" + GRID.replace("\n", " \r\n"), GRID.upper() + "\n\n", GRID.replace("@@", "tW")]
)
def test_grid_edges_are_merged_for_any_case_and_line_ending(working_directory, text):
    (working_directory / "tiny.map").write_bytes(text.encode())
    game_map = maps.load("tiny.map")
    assert (game_map.width, game_map.height, len(game_map.segments)) == (160, 120, 8)
    assert [40, 40, 120, 40] in game_map.segments.tolist()


@given(
    st.lists(st.tuples(st.integers(0, len(GRID)), st.integers(0, 3), st.text(".@\n 019x٣é", max_size=3)), max_size=3)
)
def test_fuzzed_grid_loads_or_raises_input_error(edits):
    text = GRID
    for index, removed, added in edits:
        text = text[:index] + added + text[index + removed :]
    try:
        game_map = Map.from_mapping(grids.parse_moving_ai(text, "fuzzed.map"), "fuzzed.map")
    except InputError as error:
        assert str(error).startswith("fuzzed.map: ")
    else:
        assert game_map.solid_cells.sum() == text.partition("map")[2].count("@")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("width = 800", "height: a value is missing"),
        ("width = 800\nheight = -5", "height: should be greater than 0"),
        ("width = nan\nheight = 5", "width: should be a finite number"),
        ("width = 1e9\nheight = 5", "width: should be less than or equal to 320000"),
        ("width = true\nheight = 5", "width: should be a valid number"),
        ("widht = 8\nheight = 5", "did you mean 'width'"),
        ("width = 8\nheight = = 5", "line 2"),
        ("width = 80\nheight = 50\nwalls = [[[1, 1], [90, 1]]]", r"walls, item 1: \[90, 1\] is off the map"),
        ("width = 80\nheight = 50\nwalls = [[[1, 1], [inf, 1]]]", "walls, item 1, item 2, item 1: should be a finite"),
        ("width = 80\nheight = 50\nsolids = [[[1, 1], [9, 1]]]", "solids, item 1: should have at least 3"),
        ("width = 80\nheight = 40\ncell = 10\ngrid = ['..']", "grid: set width = 20 and height = 10"),
        ("width = 80\nheight = 40\ncell = 0\ngrid = ['..']", "cell: should be greater than or equal to 1"),
        ("width = 80\nheight = 40\ncell = 10", "cell: only a grid has cells"),
        ("walls = " + "[" * 5000, "nested"),
        ("#" * 17_000_000, "limit of 16 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_map_error_names_file_and_location(working_directory, text, message):
    (working_directory / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"^bad.toml: .*{message}"):
        maps.load("bad.toml")


def test_cell_size_scales_grid_and_round_trips(working_directory, thinktank):
    (working_directory / "tiny.map").write_text(GRID)
    default_map = maps.load("tiny.map")
    game_map = maps.load(working_directory / "tiny.map", cell=100)
    assert game_map == maps.load("tiny.map:100") != default_map
    assert (game_map.name, game_map.width, game_map.height) == ("tiny", 400, 300)
    assert np.array_equal(game_map.segments, default_map.segments * 2.5)
    assert (game_map.is_solid(150, 150), game_map.is_solid(60, 60)) == (True, False)
    check_spawn_positions(game_map)
    (working_directory / "copy.toml").write_text(game_map.to_toml())
    thinktank("record hunter sentry --map tiny.map:100 --out round.replay")
    assert maps.load("copy.toml") == load_replay(working_directory / "round.replay").game_map == game_map
    assert Map.from_mapping(default_map.model_dump(exclude={"cell"}), "stored") == default_map


def test_resized_cells_are_rendered_at_their_position():
    game_map = Map(width=400, height=300, cell=100, grid=["....", ".@@.", "...."])
    surface = render_background(game_map, Camera((400, 300), 200, 150, 1.0), False)
    assert [surface.get_at(point)[:3] == SOLID for point in [(110, 110), (290, 190), (60, 60)]] == [True, True, False]


@pytest.mark.parametrize(
    ("source", "cell", "message"),
    [
        *((f"tiny.map:{size}", None, "^tiny.map: .*integer from 1 to 1000") for size in ("", 0, -1, 2.5, "ten", 1001)),
        ("tiny.map", True, "integer"),
        ("tiny.map:10", 10, "given twice"),
        ("rooms", 10, "only a Moving AI .map file"),
        ("missing.map:10", None, "^missing.map: No such file"),
    ],
)
def test_invalid_cell_size_is_rejected(working_directory, source, cell, message):
    (working_directory / "tiny.map").write_text(GRID)
    with pytest.raises(InputError, match=message):
        maps.load(source, cell)
