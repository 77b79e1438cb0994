"""Tiled's two formats, made safe for pytiled-parser.

Given a whole map, the library opens every file that the map names and unpacks data without limit. So it is given one
tile layer at a time, with data decompressed and properties left out. Objects are parsed here, because the library has
no capsules and cannot mix the formats of a map and its templates.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from compression import zstd
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pytiled_parser import Layer
from pytiled_parser.parsers.json import layer as json_layer
from pytiled_parser.parsers.tmx import layer as tmx_layer

type TiledNode = Any  # an XML element or a JSON object
type Fields = dict[str, Any]  # of an object, as in the JSON format
type Vector = tuple[float, float]
type Format = TmxFormat | JsonFormat

MAX_PIXELS = 1e9  # bounds every coordinate and size
SHAPE_KEYS = ("ellipse", "capsule", "point", "polygon", "polyline", "text")
#: A malformed file raises one of these. The first group's messages name the invalid value.
VALUE_ERRORS = (ValueError, SyntaxError, zlib.error, zstd.ZstdError)
STRUCTURE_ERRORS = (TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)
PARSE_ERRORS = VALUE_ERRORS + STRUCTURE_ERRORS
_BYTES_PER_TILE = 4
_ZLIB_OR_GZIP = zlib.MAX_WBITS + 32
_ZERO_OFFSET = {"offsetx": 0, "offsety": 0}  # the library requires both if either is given
_NUMBER_KEYS = ("x", "y", "width", "height", "rotation")
_XML_PATHS = {
    "layers": "*",
    "objects": "object",
    "chunks": "data/chunk",
    "properties": "properties/property",
    "tilesets": "tileset",
    "tiles": "tile",
}


class TmxFormat:
    """Accessors for the XML format."""

    def parse_text(self, text: str) -> TiledNode:
        """Return the root node of the document `text`."""
        if "<!ENTITY" in text:
            raise ValueError("it defines XML entities, which Tiled never does")
        return ElementTree.fromstring(text.lstrip())

    def get_attributes(self, node: TiledNode) -> Any:
        """Return the attributes of `node` by name."""
        return node.attrib

    def get_layer_type(self, layer: TiledNode) -> str:
        """Return the type of `layer`, as the JSON format names it."""
        return "tilelayer" if layer.tag == "layer" else str(layer.tag)

    def get_children(self, node: TiledNode, kind: str) -> Iterable[TiledNode]:
        """Return the children of `node` that the JSON format stores under the key `kind`."""
        return list(node.iterfind(_XML_PATHS.get(kind, kind)))

    def get_type(self, root: TiledNode) -> str | None:
        """Return the document type that `root` declares, such as "map"."""
        return str(root.tag)

    def get_image_size(self, tile: TiledNode) -> Vector:
        """Return the size of a tile's own image, or of the part of it that the tile uses; (0, 0) if it has none."""
        fields = next((image.attrib for image in tile.iterfind("image")), {}) | tile.attrib
        return float(fields.get("width", 0)), float(fields.get("height", 0))

    def has_tile_data(self, layer: TiledNode) -> bool:
        """Return whether `layer` contains tile data."""
        return any(len(data) or (data.text or "").strip() for data in layer.iterfind("data"))

    def parse_tile_layer(self, layer: TiledNode) -> Layer:
        """Return the decoded tiles of `layer`, which is modified."""
        data = layer.find("data")
        if data is None:
            raise KeyError("data")
        compression, encoding = data.attrib.pop("compression", ""), data.get("encoding")
        for part in data.findall("chunk") or [data]:
            if encoding == "base64":
                part.text = _decompress_tiles(part.text or "", compression, layer.attrib | part.attrib)
            elif encoding is None:
                part.text = ",".join(tile.get("gid", "0") for tile in part)
        layer[:] = [data]
        layer.attrib = _ZERO_OFFSET | layer.attrib
        return tmx_layer.parse(layer, "utf-8")

    def parse_object(self, node: TiledNode) -> Fields:
        """Return the attributes and shape of the object `node`, under the keys of the JSON format."""
        fields = dict(node.attrib)
        for child in node:
            if child.tag in ("polygon", "polyline"):
                pairs = (pair.split(",") for pair in child.attrib["points"].split())
                fields[child.tag] = [{"x": x, "y": y} for x, y in pairs]
            elif child.tag in SHAPE_KEYS:
                fields[child.tag] = True
            elif child.tag != "properties":
                raise ValueError(f"its shape must be one of {', '.join(SHAPE_KEYS)}, got {child.tag[:20]!r}")
        return _convert_numbers(fields)


class JsonFormat:
    """Accessors for the JSON format, with the same methods as `TmxFormat`."""

    def parse_text(self, text: str) -> TiledNode:
        return json.loads(text)

    def get_attributes(self, node: TiledNode) -> Any:
        return node

    def get_layer_type(self, layer: TiledNode) -> str:
        return str(layer["type"])

    def get_children(self, node: TiledNode, kind: str) -> Iterable[TiledNode]:
        # A template has a single tileset where a map has a list.
        value = node.get("tileset" if kind == "tilesets" and "tileset" in node else kind, ())
        return [value] if isinstance(value, dict) else list(value)

    def get_type(self, root: TiledNode) -> str | None:
        return str(root["type"]) if "type" in root else None

    def get_image_size(self, tile: TiledNode) -> Vector:
        width, height = (float(tile.get(key, tile.get(f"image{key}", 0))) for key in ("width", "height"))
        return width, height

    def has_tile_data(self, layer: TiledNode) -> bool:
        return bool(layer.get("chunks") or layer.get("data"))

    def parse_tile_layer(self, layer: TiledNode) -> Layer:
        compression = layer.get("compression", "")
        is_base64 = layer.get("encoding") == "base64"
        for part in layer.get("chunks", [layer]) if is_base64 else ():
            part["data"] = _decompress_tiles(part["data"], compression, part)
        overrides = {"encoding": "base64" if is_base64 else None, "compression": "", "properties": None}
        return json_layer.parse({"name": "", "opacity": 1, "visible": True} | _ZERO_OFFSET | layer | overrides, "utf-8")

    def parse_object(self, node: TiledNode) -> Fields:
        return _convert_numbers(node)


def get_format(path: Path) -> Format:
    """Return the format that the suffix of `path` implies."""
    return TmxFormat() if path.suffix.lower() in (".tmx", ".tx", ".tsx", ".xml") else JsonFormat()


def is_true(value: object) -> bool:
    """Return whether `value` is a true flag in either format."""
    return str(value).strip().lower() in ("1", "true")


def _convert_numbers(fields: Fields) -> Fields:
    """Return an object's fields with gid as an int, other numbers as floats, and points as (x, y) tuples."""
    numbers: Fields = {key: float(fields[key]) for key in _NUMBER_KEYS if key in fields}
    if "gid" in fields:
        numbers["gid"] = int(fields["gid"])
    for key in fields.keys() & {"polygon", "polyline"}:
        numbers[key] = [(float(point["x"]), float(point["y"])) for point in fields[key]]
    return fields | numbers


def count_tiles(fields: Any) -> int:
    """Return width × height from the `fields` of a map, layer or chunk. Raises ValueError unless both are positive."""
    width, height = int(fields["width"]), int(fields["height"])
    if min(width, height) < 1:
        raise ValueError(f"width and height must be at least 1, got {width} and {height}")
    return width * height


def _decompress_tiles(text: str, compression: str, fields: Any) -> str:
    """Return the base64 `text` decompressed, as base64, truncated to one tile more than `fields` declares."""
    if not compression:
        return text
    if compression not in ("zlib", "gzip", "zstd"):
        raise ValueError(
            f"{compression[:20]!r} data cannot be read, so choose CSV, zlib, gzip or Zstandard as Tile Layer Format"
        )
    decompressor = zstd.ZstdDecompressor() if compression == "zstd" else zlib.decompressobj(_ZLIB_OR_GZIP)
    max_bytes = (count_tiles(fields) + 1) * _BYTES_PER_TILE
    return base64.b64encode(decompressor.decompress(base64.b64decode(text), max_bytes)).decode()
