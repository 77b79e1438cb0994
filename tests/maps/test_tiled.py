"""Importing Tiled maps in the XML and JSON formats."""

import base64
import gzip
import json
import math
import re
import zlib
from compression import zstd

import numpy as np
import pytest
import shapely

import maps
from arena.storage.replay_file import load_replay
from maps import InputError

SOLID = np.zeros((15, 20), bool)
SOLID[2, 3:9] = SOLID[9:12, 15] = True
TILES = np.where(SOLID, 0x80000003, 0).astype("<u4")  # a flipped tile
CSV = ",".join(map(str, TILES.ravel()))
COMPRESSORS = {"": bytes, "zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstd.compress}
BOX = '<object id="1" x="100" y="200" width="60" height="20"/>'
WALL_LAYER = f'<objectgroup name="Walls">{BOX}</objectgroup>'


def make_tmx(body, attributes='width="20" height="15" tilewidth="32" tileheight="32"'):
    tileset = '<tileset firstgid="1" source="../absent.tsx"/><imagelayer name="sky"/>'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<map {attributes}>{tileset}{body}</map>'


def make_tile_layer(data=CSV, encoding='encoding="csv"', attributes='name="Collision" visible="0"'):
    return f'<layer {attributes} width="20" height="15"><data {encoding}>\n{data}\n</data></layer>'


def make_object_layer(*elements, attributes='name="Object Layer 1"'):
    return f"<objectgroup {attributes}>{''.join(elements)}</objectgroup>"


def make_tmj(*layers):
    attributes = {"width": 20, "height": 15, "tilewidth": 32, "tileheight": 32, "orientation": "orthogonal"}
    return json.dumps(attributes | {"tilesets": [{"firstgid": 1, "source": "absent.tsj"}], "layers": layers})


def encode_tiles(compression, content=None):
    return base64.b64encode(COMPRESSORS[compression](content or TILES.tobytes())).decode()


@pytest.fixture
def load_map(working_directory):
    def load_map(text, name="level.tmx", size=""):
        (working_directory / name).write_bytes(text.encode())
        return maps.load(name + size)

    return load_map


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_collision_layer_gives_same_grid_in_every_encoding(load_map, compression):
    expected = load_map(make_tmx(make_tile_layer("1," * 299 + "1", attributes='name="Ground"') + make_tile_layer()))
    assert np.array_equal(expected.solid_cells, SOLID)
    assert (expected.name, expected.width, expected.height, expected.cell) == ("level", 640, 480, 32)
    assert (
        load_map(make_tmx(make_tile_layer(encode_tiles(compression), f'encoding="base64" compression="{compression}"')))
        == expected
    )
    assert load_map(make_tmx(make_tile_layer("".join(f'<tile gid="{gid}"/>' for gid in TILES.ravel()), ""))) == expected
    assert load_map("\ufeff" + make_tmx(make_tile_layer()).replace("\n", "\r\n"), "level.TMX") == expected
    layer = {"type": "tilelayer", "name": "walls", "width": 20, "height": 15}
    assert load_map(make_tmj(layer | {"data": TILES.ravel().tolist()}), "level.json") == expected
    encoded = {"encoding": "base64", "compression": compression, "data": encode_tiles(compression)}
    assert load_map(make_tmj(layer | encoded), "level.tmj") == expected


def test_shapes_are_rotated_and_offset_as_in_tiled(load_map):
    elements = make_object_layer(
        '<object id="1" x="100" y="200" width="60" height="20" rotation="90"/>',
        '<object id="2" x="300" y="300"><polygon points="0,0 40,0 0,-30"/></object>',
        '<object id="3" x="400" y="100" width="100" height="40"><ellipse/></object>',
        '<object id="4" x="50" y="50" rotation="-90"><polyline points="0,0 30,0 30,10"/></object>',
        '<object id="5" x="9" y="9"><point/></object>',
        '<object id="7" x="9" y="9" width="8" height="8"><text>Start</text></object>',
        '<object id="8" x="9" y="9" width="8" height="8" visible="0"/><object id="9" x="9" y="9"/>',
    )
    game_map = load_map(make_tmx(f'<group name="all" offsetx="10" offsety="5">{elements}</group>'))
    box, triangle, ellipse = game_map.solids
    assert box == ((110, 205), (110, 265), (90, 265), (90, 205))
    assert triangle == ((310, 305), (350, 305), (310, 275))
    assert shapely.Polygon(ellipse).bounds == (410, 105, 510, 145)
    assert shapely.Polygon(ellipse).area == pytest.approx(math.pi * 50 * 20, rel=0.01)
    assert game_map.walls == (((60, 55), (60, 25), (70, 25)),)
    json_objects = [
        {"x": 100, "y": 200, "width": 60, "height": 20, "rotation": 90},
        {"x": 300, "y": 300, "polygon": [{"x": x, "y": y} for x, y in [(0, 0), (40, 0), (0, -30)]]},
        {"x": 400, "y": 100, "width": 100, "height": 40, "ellipse": True},
        {"x": 50, "y": 50, "rotation": -90, "polyline": [{"x": x, "y": y} for x, y in [(0, 0), (30, 0), (30, 10)]]},
    ]
    assert (
        load_map(make_tmj({"type": "objectgroup", "offsetx": 10, "offsety": 5, "objects": json_objects}), "level.tmj")
        == game_map
    )


def test_marked_object_layer_excludes_other_layers(load_map):
    flag = '<properties><property name="collides" type="bool" value="true"/></properties>'
    zone = make_object_layer('<object id="2" x="0" y="0" width="99" height="99"/>', attributes='name="No collision"')
    for marked in (
        make_object_layer(BOX, attributes='name="Walls" visible="0"'),
        make_object_layer(flag, BOX),
        make_object_layer(BOX, attributes='class="solid"'),
    ):
        assert load_map(make_tmx(zone + marked)) == load_map(make_tmx(make_object_layer(BOX)))


def test_shapes_are_clipped_to_map_bounds(load_map):
    line = '<object id="2" x="600" y="0"><polyline points="0,0 80,80 90,80"/></object>'
    outside = '<object id="3" x="-32" y="0" width="32" height="480"/>'
    game_map = load_map(
        make_tmx(make_object_layer('<object id="1" x="-10" y="470" width="50" height="50"/>', line, outside))
    )
    assert [shapely.Polygon(solid).bounds for solid in game_map.solids] == [(0, 470, 40, 480)]
    assert game_map.walls == (((600, 0), (640, 40)),)


def test_resized_non_square_and_offset_tiles_are_supported(load_map):
    text = make_tmx(make_tile_layer() + WALL_LAYER)
    assert np.array_equal(load_map(text, size=":64").segments, load_map(text).segments * 2)
    non_square = load_map(text.replace('tileheight="32"', 'tileheight="16"').replace(BOX, ""))
    assert [[non_square.is_solid(x * 32 + 1, y * 16 + 1) for x in range(20)] for y in range(15)] == SOLID.tolist()
    shifted = load_map(make_tmx(make_tile_layer(attributes='name="walls" offsetx="5" offsety="0"')))
    assert shapely.Polygon(shifted.solids[0]).bounds == (101, 64, 293, 96)


def test_infinite_map_is_fitted_to_its_walls(load_map):
    chunk = '<chunk x="-2" y="-1" width="2" height="2">1,0,0,1</chunk>'
    game_map = load_map(make_tmx(make_tile_layer(chunk) + WALL_LAYER).replace("<map ", '<map infinite="1" '))
    assert np.argwhere(game_map.solid_cells).tolist() == [[0, 0], [1, 1]]
    assert (game_map.width, game_map.height, game_map.solids[0][0]) == (7 * 32, 8 * 32, (164, 232))


def test_instance_fields_override_template_fields(load_map, working_directory):
    (working_directory / "box.tx").write_text(
        '<template><tileset source="absent"/><object width="60" height="9"/></template>'
    )
    (working_directory / "box.tj").write_text('{"object": {"width": 60, "height": 9}}')
    instance = '<object id="1" template="{}" x="100" y="200" height="20"/>'
    expected = load_map(make_tmx(make_object_layer(BOX)))
    assert load_map(make_tmx(make_object_layer(instance.format("box.tx")))) == expected
    json_instance = {"template": "box.tj", "x": 100, "y": 200, "height": 20}
    assert load_map(make_tmj({"type": "objectgroup", "objects": [json_instance]}), "level.tmj") == expected
    for name in "absent.tx", ".":
        with pytest.raises(InputError, match="Detach templates"):
            load_map(make_tmx(make_object_layer(instance.format(name))))


def test_template_points_count_toward_limit_per_instance(load_map, working_directory, monkeypatch):
    monkeypatch.setattr("maps.tiled.document.MAX_SEGMENTS", 20)
    empty_property = '<properties><property name="tint" type="color" value=""/></properties>'
    (working_directory / "v.tx").write_text(
        f'<template><object>{empty_property}<polyline points="0,0 9,9 18,0"/></object></template>'
    )
    instance = f'<object id="1" template="v.tx" x="10" y="20">{empty_property}</object>'
    assert load_map(make_tmx(make_object_layer(instance))).walls == (((10, 20), (19, 29), (28, 20)),)
    with pytest.raises(InputError, match="more than the limit"):
        load_map(make_tmx(make_object_layer(instance * 7)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1"),
        (make_tmx(make_tile_layer())[:-30], "line"),
        ('<!DOCTYPE map [<!ENTITY a "b">]><map/>', "entities"),
        ("<tileset/>", "'width' is missing"),
        (make_tmx("").replace("<map ", '<map orientation="isometric" '), "'isometric'; only orthogonal"),
        (make_tmx("").replace('"20"', '"20000"'), "width 20000 is out of range"),
        (
            make_tmx("").replace('"20"', '"3000"').replace('"15"', '"3001"'),
            "width 3000 by height 3001 is over the limit",
        ),
        (make_tmx("").replace('"32"', '"0"'), r"tilewidth and tileheight .*got \[0, 0\]"),
        (make_tmx(make_tile_layer(attributes='name="Ground"')), "'Ground'.*level.tmx#"),
        (make_tmx(make_tile_layer("1,2,3")), "layer 'Collision': its tiles do not fill width 20 by height 15"),
        (make_tmx(make_tile_layer("1,x")), "layer 'Collision'.*'x'"),
        (make_tmx(make_tile_layer().replace('"20"', '"999999"')), "collision layers are over the limit"),
        (
            make_tmx(make_tile_layer(encode_tiles("zlib", bytes(10**7)), 'encoding="base64" compression="zlib"')),
            "do not fill",
        ),
        (make_tmx(make_tile_layer(encode_tiles(""), 'encoding="base64" compression="gzip"')), "layer 'Collision'"),
        (make_tmx(make_tile_layer(encode_tiles(""), 'encoding="base64" compression="zstd"')), "layer 'Collision'"),
        (
            make_tmx(make_tile_layer(encode_tiles("zstd", bytes(10**7)), 'encoding="base64" compression="zstd"')),
            "do not fill",
        ),
        (
            make_tmx(make_tile_layer(encode_tiles(""), 'encoding="base64" compression="lzma"')),
            "choose CSV, zlib, gzip or Zstandard",
        ),
        (make_tmx(make_object_layer(BOX.replace('"100"', '"nan"'))), "object 1: .*finite.*got nan"),
        (make_tmx(make_object_layer(BOX.replace('x="100"', ""))), "object 1: 'x' is missing"),
        (
            make_tmx(make_object_layer(BOX, BOX.replace('"100"', '"1e8"'))).replace("<map ", '<map infinite="1" '),
            "walls span .* over the limit",
        ),
        (make_tmx("<group>" * 5000 + "</group>" * 5000), "not have the structure"),
    ],
    ids=lambda text: text[-20:],
)
def test_invalid_file_is_rejected_with_location(load_map, text, message):
    with pytest.raises(InputError, match=rf"^level\.tmx: .*{message}"):
        load_map(text)


def test_invalid_json_value_raises_only_input_error(load_map):
    line = {"id": 1, "x": 5, "y": 5, "width": 0, "rotation": 0, "polyline": [{"x": 0, "y": 0}, {"x": 9, "y": 9}]}
    chunk = {"x": 0, "y": 0, "width": 1, "height": 1, "data": [1]}
    shape_layer = {"type": "objectgroup", "name": "walls", "objects": [line, {"gid": 1, "x": 5, "y": 50, "width": 8}]}
    text = make_tmj(shape_layer, {"type": "tilelayer", "name": "walls", "chunks": [chunk]})
    messages = []
    for value in re.finditer(r'(?<=: )(\d+|"\w+")', text):
        for invalid_value in "null", '"x"', "[]", "-1", "1e999", "NaN", "9" * 400:
            try:
                load_map(text[: value.start()] + invalid_value + text[value.end() :], "level.json")
            except InputError as error:
                messages.append(str(error))
    assert len(messages) > 80
    assert all(message.startswith("level.json: ") for message in messages)


def test_tiled_map_round_trips_through_replay(load_map, thinktank, working_directory):
    game_map = load_map(make_tmx(make_tile_layer() + WALL_LAYER))
    thinktank("record hunter sentry --map level.tmx --out round.replay")
    assert load_replay(working_directory / "round.replay").game_map == game_map
