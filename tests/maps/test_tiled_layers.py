"""Which layers of a Tiled map become walls, and the size of an infinite map."""

from pathlib import Path

import numpy as np
import pytest

import maps
from arena.storage.replay_file import load_replay
from maps import InputError
from tests.maps.test_tiled import BOX, SOLID, TILES, make_object_layer, make_tile_layer, make_tmj, make_tmx

PLATFORMS = make_tile_layer(attributes='name="Platforms"')
TRIGGERS = make_object_layer(BOX, attributes='name="Triggers"')
EMPTY_CSV = ",".join(["0"] * SOLID.size)
TILE_OBJECT = '<object id="2" gid="1" x="0" y="32" width="32" height="32"/>'
INFINITE = 'width="30" height="20" tilewidth="32" tileheight="32" infinite="1"'
ENCLOSURE = np.pad(np.zeros((4, 6), int), 1, constant_values=1)


def load_map(text, suffix="", name="level.tmx"):
    Path(name).write_text(text, encoding="utf-8")
    return maps.load(name + suffix)


def make_enclosure_layer(x, y, attributes='name="Walls"'):
    gids = ",".join(map(str, np.pad(ENCLOSURE, ((0, 10), (0, 8))).ravel()))
    return make_tile_layer(f'<chunk x="{x}" y="{y}" width="16" height="16">{gids}</chunk>', attributes=attributes)


@pytest.mark.parametrize(
    "terrain",
    [
        PLATFORMS,
        make_tile_layer(attributes='name="Platforms" visible="0"'),
        make_object_layer(TILE_OBJECT, attributes='name="Platforms"'),
        PLATFORMS + make_tile_layer(EMPTY_CSV),
        PLATFORMS + make_object_layer(attributes='name="Walls"'),
    ],
    ids=["tiles", "hidden tiles", "tile objects", "empty marked tile layer", "empty marked object layer"],
)
def test_map_with_tiles_and_no_marked_walls_is_rejected_with_its_layers(terrain):
    with pytest.raises(InputError, match=r"^level\.tmx: .*'Platforms'.*'Triggers'.*level\.tmx#"):
        load_map(make_tmx(terrain + TRIGGERS))


def test_unmarked_shapes_are_ignored_beside_marked_tiles():
    assert load_map(make_tmx(make_tile_layer() + TRIGGERS)) == load_map(make_tmx(make_tile_layer()))


def test_unmarked_shapes_are_walls_if_every_tile_layer_is_empty():
    negated = make_object_layer(BOX.replace("100", "300"), attributes='name="NoCollision"')
    game_map = load_map(
        make_tmx(make_tile_layer(EMPTY_CSV, attributes='name="Tile Layer 1"') + make_object_layer(BOX) + negated)
    )
    assert game_map.solids == (((100, 200), (160, 200), (160, 220), (100, 220)),)


@pytest.mark.parametrize("name", ["InnerWalls", "WallsTop", "BGWalls", "isSolid", "solidGround", "Level2Walls"])
def test_camel_case_name_marks_layer(name):
    game_map = load_map(
        make_tmx(make_tile_layer(attributes=f'name="{name}"') + make_object_layer(BOX, attributes='name="Collision"'))
    )
    assert np.array_equal(game_map.solid_cells, SOLID)


@pytest.mark.parametrize("name", ["DecorNoCollision", "treesNonColliding", "IsNotSolid", "Wallpaper", "Consolidated"])
def test_negated_or_embedded_word_does_not_mark_layer(name):
    assert (
        load_map(
            make_tmx(
                make_tile_layer(attributes=f'name="{name}"') + make_object_layer(BOX, attributes='name="Collision"')
            )
        ).grid
        == ()
    )


def test_negated_layer_is_excluded_from_marked_group():
    group = f'<group name="Walls">{PLATFORMS}{make_object_layer(BOX, attributes='name="No collision"')}</group>'
    assert load_map(make_tmx(group)) == load_map(make_tmx(make_tile_layer()))


@pytest.mark.parametrize(
    ("selector", "has_tiles", "has_box"),
    [
        ("#Platforms", True, False),
        ("#platforms", True, False),
        ("#Triggers", False, True),
        ("#Platforms,Triggers", True, True),
        ("#Platforms, Triggers", True, True),
        ('#"Floor, 1"', True, True),
        ('#"Floor, 1/Triggers"', False, True),
    ],
)
def test_selector_overrides_marks(selector, has_tiles, has_box):
    marked = make_object_layer(BOX.replace("100", "300"), attributes='name="Walls"')
    game_map = load_map(make_tmx(f'<group name="Floor, 1" visible="0">{PLATFORMS}{TRIGGERS}</group>{marked}'), selector)
    solidity = [game_map.is_solid(x, y) for x, y in [(110, 70), (110, 210), (310, 210)]]
    assert (game_map.name, solidity) == ("level", [has_tiles, has_box, False])


def test_selector_combines_with_cell_size():
    expected = load_map(make_tmx(make_tile_layer()), ":64")
    assert load_map(make_tmx(PLATFORMS), "#Platforms:64") == expected
    assert maps.load("level.tmx:64#Platforms") == maps.load(Path("level.tmx#Platforms"), cell=64) == expected
    assert load_map(make_tmx(make_tile_layer(attributes='name="Floor:2"')), ":64#Floor:2") == expected
    layer = {"type": "tilelayer", "name": "Platforms", "width": 20, "height": 15, "data": TILES.ravel().tolist()}
    assert load_map(make_tmj(layer), "#Platforms:64", "level.tmj") == expected


def test_hash_in_path_is_not_a_selector():
    Path("old.tmx#1").mkdir()
    assert load_map("width = 80\nheight = 60", name="old.tmx#1/plain.toml").name == "plain"
    assert load_map(make_tmx(make_tile_layer()), name="old.tmx#1/level#2.tmx").name == "level#2"
    assert load_map(make_tmx(PLATFORMS), "#Platforms", "old.tmx#1/level#2.tmx").name == "level#2"


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("#Platforms,Trigers", "no layer is named 'Trigers'.*'Platforms'.*'Triggers'"),
        ("#", "no layer is named ''.*'Platforms'"),
        ("#Spawns", "selected layers contain no walls.*'Platforms'"),
    ],
)
def test_invalid_selector_is_rejected_with_layer_list(selector, message):
    spawns = make_object_layer('<object id="2" x="9" y="9"><point/></object>', attributes='name="Spawns"')
    with pytest.raises(InputError, match=message):
        load_map(make_tmx(PLATFORMS + TRIGGERS + spawns), selector)


def test_selector_is_rejected_for_moving_ai_map():
    with pytest.raises(InputError, match="only a Tiled map has layers"):
        load_map("type octile\nheight 1\nwidth 1\nmap\n.", "#Walls", "city.map")


def test_layer_list_escapes_control_characters():
    with pytest.raises(InputError, match=r"'a\\nb' \(tiles\)"):
        load_map(make_tmx(make_tile_layer(attributes='name="a&#10;b"')))


def test_command_line_accepts_selector(thinktank):
    expected = load_map(make_tmx(PLATFORMS + TRIGGERS), "#Platforms")
    assert "level.tmx#" in thinktank.get_error("record hunter sentry --map level.tmx --out round.replay")
    thinktank("record hunter sentry --map level.tmx#Platforms --out round.replay")
    assert load_replay(Path("round.replay")).game_map == expected


@pytest.mark.parametrize("origin", [(0, 0), (-16, -16), (4800, -48000)])
def test_infinite_map_has_the_size_of_its_walls(origin):
    game_map = load_map(make_tmx(make_enclosure_layer(*origin), INFINITE))
    assert (game_map.width, game_map.height) == (8 * 32, 6 * 32)
    assert np.array_equal(game_map.solid_cells, ENCLOSURE)


def test_infinite_map_size_follows_layer_offset():
    game_map = load_map(make_tmx(make_enclosure_layer(0, 0, 'name="Walls" offsetx="320"'), INFINITE))
    assert (game_map.width, game_map.height) == (8 * 32, 6 * 32)


def test_infinite_map_without_walls_has_its_nominal_size():
    game_map = load_map(make_tmx(make_tile_layer(""), INFINITE))
    assert (game_map.width, game_map.height) == (30 * 32, 20 * 32)


@pytest.mark.parametrize("encoding", ['encoding="csv"', 'encoding="base64" compression="zlib"', ""])
def test_infinite_map_accepts_layer_without_chunks(encoding):
    game_map = load_map(make_tmx(make_enclosure_layer(0, 0) + make_tile_layer("", encoding), INFINITE))
    assert np.array_equal(game_map.solid_cells, ENCLOSURE)


def test_infinite_json_map_accepts_layer_without_chunks():
    chunk = {"x": -16, "y": 16, "width": 8, "height": 6, "data": ENCLOSURE.ravel().tolist()}
    empty = {"type": "tilelayer", "name": "Walls", "width": 0, "height": 0, "chunks": []}
    text = make_tmj(empty, empty | {"width": 16, "height": 16, "chunks": [chunk]}).replace(
        "{", '{"infinite": true, ', 1
    )
    assert np.array_equal(load_map(text, name="level.tmj").solid_cells, ENCLOSURE)
