"""Tiled's capsules and tile objects, and the templates and tilesets that objects refer to."""

import json
from pathlib import Path

import pytest
import shapely

import maps
from maps import InputError
from tests.maps.test_tiled import make_object_layer, make_tmj, make_tmx

TILE_OBJECT = '<object id="1" gid="{}" x="200" y="240" width="40" height="160"/>'
XML_TEMPLATE = '<template><object width="60" height="20"><ellipse/></object></template>'
JSON_TEMPLATE = json.dumps({"type": "template", "object": {"width": 60, "height": 20, "ellipse": True}})
MAP_DIRECTORY = "home/project/maps"


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def load_xml_solid(element, tilesets=""):
    text = make_tmx(tilesets + make_object_layer(element, attributes='name="Walls"'))
    (solid,) = maps.load(write_file(f"{MAP_DIRECTORY}/level.tmx", text)).solids
    return shapely.Polygon(solid)


def load_json_solid(fields, tilesets=()):
    document = json.loads(make_tmj({"type": "objectgroup", "name": "Walls", "objects": [fields]})) | {
        "tilesets": tilesets
    }
    (solid,) = maps.load(write_file(f"{MAP_DIRECTORY}/level.tmj", json.dumps(document))).solids
    return shapely.Polygon(solid)


def load_instance(template):
    return load_xml_solid(f'<object id="1" template="{template}" x="100" y="200"/>')


@pytest.mark.parametrize(
    ("width", "height", "axis"),
    [(240, 120, [(160, 160), (280, 160)]), (120, 240, [(160, 160), (160, 280)]), (120, 120, [(160, 160)] * 2)],
)
def test_capsule_has_round_ends(width, height, axis):
    solid = load_xml_solid(f'<object id="1" x="100" y="100" width="{width}" height="{height}"><capsule/></object>')
    assert solid.is_valid
    assert solid.hausdorff_distance(shapely.LineString(axis).buffer(60)) < 0.5
    assert load_json_solid({"x": 100, "y": 100, "width": width, "height": height, "capsule": True}) == solid


def test_unknown_shape_is_rejected():
    with pytest.raises(InputError, match=r"object 1: .*'spline'"):
        load_xml_solid('<object id="1" x="100" y="100" width="9" height="9"><spline/></object>')


def test_tile_object_is_anchored_at_bottom_left():
    assert load_xml_solid(TILE_OBJECT.format(1)).bounds == (200, 80, 240, 240)
    assert load_xml_solid(TILE_OBJECT.format(1).replace("/>", ' rotation="90"/>')).bounds == (200, 240, 360, 280)
    assert load_json_solid({"gid": 1, "x": 200, "y": 240, "width": 40, "height": 160}).bounds == (200, 80, 240, 240)


@pytest.mark.parametrize(
    ("alignment", "corner"),
    [("topleft", (200, 240)), ("center", (180, 160)), ("bottomright", (160, 80)), ("unspecified", (200, 80))],
)
def test_tile_object_follows_alignment_of_its_tileset(alignment, corner):
    attributes = f'tilewidth="32" tileheight="32" objectalignment="{alignment}"'
    write_file("home/project/tilesets/a.tsx", f"<tileset {attributes}/>")
    write_file("home/project/tilesets/a.tsj", json.dumps({"objectalignment": alignment}))
    flipped = TILE_OBJECT.format(0x80000000 + 12)
    for tileset in attributes, 'source="../tilesets/a.tsx"', 'source="../tilesets/a.tsj"':
        tilesets = f'<tileset firstgid="10" {tileset}/><tileset firstgid="13" objectalignment="top"/>'
        assert load_xml_solid(flipped, tilesets).bounds[:2] == corner


def test_tile_object_takes_default_size_and_scaled_offset_from_tileset():
    content = '<tileoffset x="4" y="-2"/><tile id="1"><image width="20" height="80"/></tile>'
    tileset = f'<tileset firstgid="5" tilewidth="16" tileheight="24">{content}</tileset>'
    assert load_xml_solid('<object id="1" gid="5" x="200" y="240"/>', tileset).bounds == (204, 214, 220, 238)
    assert load_xml_solid(TILE_OBJECT.format(6), tileset).bounds == (208, 76, 248, 236)
    tiles = [{"id": 1, "imagewidth": 20, "imageheight": 80}]
    json_tileset = {"firstgid": 5, "tilewidth": 16, "tileheight": 24, "tileoffset": {"x": 4, "y": -2}, "tiles": tiles}
    assert load_json_solid({"gid": 6, "x": 200, "y": 240}, [json_tileset]).bounds == (204, 158, 224, 238)


def test_tile_template_uses_its_own_tileset():
    write_file("home/project/templates/a.tsx", '<tileset objectalignment="topleft"/>')
    template = '<template><tileset firstgid="1" source="a.tsx"/><object gid="1" width="60" height="20"/></template>'
    write_file("home/project/templates/crate.tx", template)
    assert load_instance("../templates/crate.tx").bounds == (100, 200, 160, 220)


@pytest.mark.parametrize(
    ("name", "text"), [("a.tx", XML_TEMPLATE), ("a.tj", JSON_TEMPLATE), ("a.json", JSON_TEMPLATE)], ids=lambda x: x[:6]
)
def test_template_of_either_format_loads_from_sibling_directory(name, text):
    write_file(f"home/project/templates/{name}", text)
    expected = load_xml_solid('<object id="1" x="100" y="200" width="60" height="20"><ellipse/></object>')
    assert load_instance(f"../templates/{name}") == expected
    assert load_json_solid({"template": f"../templates/{name}", "x": 100, "y": 200}) == expected


def test_instance_shape_overrides_template_shape():
    write_file(f"{MAP_DIRECTORY}/a.tj", JSON_TEMPLATE)
    polygon = [{"x": x, "y": y} for x, y in [(0, 0), (10, 0), (0, 10)]]
    assert load_json_solid({"template": "a.tj", "x": 100, "y": 200, "polygon": polygon}).area == 50


def test_project_file_extends_the_readable_directory():
    write_file("home/a.tx", XML_TEMPLATE)
    with pytest.raises(InputError, match="Detach templates"):
        load_instance("../../a.tx")
    write_file("home/game.tiled-project", "{}")
    assert load_instance("../../a.tx").bounds == (100, 200, 160, 220)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("../../outside.tx", XML_TEMPLATE),
        ("../notes.txt", XML_TEMPLATE),
        ("../notes.tx", "private"),
        ("../layout.xml", '<layout><object width="60" height="20"/></layout>'),
        ("../layout.json", '{"object": {"width": 60, "height": 20}}'),
        ("private.tx", '<template><object width="private"/></template>'),
        ("large.tx", XML_TEMPLATE + " " * 8000),
    ],
    ids=lambda text: text[:16],
)
def test_unrelated_file_gives_the_same_error_as_missing_file(name, text):
    with pytest.raises(InputError, match="Detach templates") as missing:
        load_instance(name)
    write_file(f"{MAP_DIRECTORY}/{name}", text)
    with pytest.raises(InputError) as present:
        load_instance(name)
    assert str(present.value) == str(missing.value)


def test_absolute_path_or_symlink_cannot_leave_the_project():
    outside = Path(write_file("outside.tx", XML_TEMPLATE)).resolve()
    Path(MAP_DIRECTORY).mkdir(parents=True)
    Path(MAP_DIRECTORY, "link.tx").symlink_to(outside)
    for name in outside, "link.tx":
        with pytest.raises(InputError, match="Detach templates"):
            load_instance(name)


@pytest.mark.parametrize("name", ["../../outside.tsx", "../inside.tsx"])
def test_invalid_tileset_is_rejected_without_its_content(name):
    Path(MAP_DIRECTORY).mkdir(parents=True)
    write_file(f"{MAP_DIRECTORY}/{name}", '<tileset tilewidth="private"/>')
    with pytest.raises(InputError, match="Embed tilesets") as error:
        load_xml_solid(TILE_OBJECT.format(5), f'<tileset firstgid="5" source="{name}"/>')
    assert "private" not in str(error.value)
