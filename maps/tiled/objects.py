"""Tiled's objects, and the templates and tilesets that they refer to.

A map is untrusted input. A file that it names is used only if it is inside the project directory, has a template's or
a tileset's suffix, and parses as one. Error messages never quote a file that fails these checks.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from maps.tiled.formats import (
    MAX_PIXELS,
    PARSE_ERRORS,
    SHAPE_KEYS,
    Fields,
    Format,
    TiledNode,
    Vector,
    get_format,
    is_true,
)
from maps.validation import MAX_FILE_BYTES, InputError, read_text

_TILE_ID_MASK = 0x0FFFFFFF  # the four high bits of a gid are flip and rotation flags
_MAX_TEMPLATE_BYTES = 8_000  # every instance copies its template
_SUFFIXES = {"template": (".tx", ".tj", ".xml", ".json"), "tileset": (".tsx", ".tsj", ".xml", ".json")}
_EXPORT_OPTIONS = {"template": "Detach templates", "tileset": "Embed tilesets"}
#: For each objectalignment, the point of a tile object that is at its position, as fractions of its width and height.
_ANCHORS = {
    vertical + horizontal or "center": (x, y)
    for vertical, y in (("top", 0.0), ("", 0.5), ("bottom", 1.0))
    for horizontal, x in (("left", 0.0), ("", 0.5), ("right", 1.0))
} | {"unspecified": (0.0, 1.0)}


class MapObject(NamedTuple):
    """Lengths are in pixels. The object rotates about `position`, and `points` and `origin` are relative to it."""

    shape: str  # "rectangle", which a tile object is too, or one of SHAPE_KEYS
    position: Vector
    size: Vector
    rotation: float  # degrees clockwise
    points: list[Vector]  # of a polygon or a polyline
    origin: Vector  # the top left corner of a rectangle, an ellipse or a capsule

    @property
    def has_outline(self) -> bool:
        """Whether the object is a shape with a nonzero extent."""
        return self.shape not in ("point", "text") and (len(set(self.points)) > 1 if self.points else any(self.size))


class ObjectDefinition(NamedTuple):
    """An object's fields, and the tilesets that its gid refers to."""

    fields: Fields
    tilesets: list[TilesetEntry]

    @property
    def is_tile(self) -> bool:
        """Whether the object displays a tile."""
        return bool(self.fields.get("gid"))

    @property
    def is_visible(self) -> bool:
        """The object's `visible` attribute, which defaults to true."""
        return is_true(self.fields.get("visible", True))


def apply_template(instance: ObjectDefinition, references: References) -> ObjectDefinition:
    """Return `instance` with its template's fields as defaults. Its own shape or gid replaces the template's."""
    if not instance.fields.get("template"):
        return instance
    defaults, tilesets = references.read_template(instance.fields["template"])
    if instance.is_tile or _get_shape(instance.fields) != "rectangle":
        defaults = {key: value for key, value in defaults.items() if key not in (*SHAPE_KEYS, "gid")}
        tilesets = instance.tilesets
    return ObjectDefinition(defaults | instance.fields, tilesets)


def parse_object(definition: ObjectDefinition, references: References) -> MapObject:
    """Return the geometry of `definition`. Raises ValueError if a number is not finite or exceeds MAX_PIXELS."""
    fields = definition.fields
    shape = _get_shape(fields)
    position = fields["x"], fields["y"]
    size = fields.get("width", 0), fields.get("height", 0)
    rotation = fields.get("rotation", 0)
    points = fields[shape] if shape in ("polygon", "polyline") else []
    origin = 0.0, 0.0
    if definition.is_tile:
        origin, size = _compute_tile_bounds(definition, size, references)
    for number in chain([rotation], position, size, origin, *points):
        if not abs(number) < MAX_PIXELS:
            raise ValueError(f"its numbers must be finite and within ±{MAX_PIXELS:g}, got {number:g}")
    return MapObject(shape, position, size, rotation, points, origin)


def _get_shape(fields: Fields) -> str:
    """Return the first of SHAPE_KEYS that `fields` has and does not set to False, or else "rectangle"."""
    return next((key for key in SHAPE_KEYS if fields.get(key, False) is not False), "rectangle")


def _compute_tile_bounds(definition: ObjectDefinition, size: Vector, references: References) -> tuple[Vector, Vector]:
    """Return a tile object's origin and size. The size defaults to the tile's, and scales the tileset's offset."""
    tileset, tile_id = references.find_tile(definition.tilesets, definition.fields["gid"] & _TILE_ID_MASK)
    tile_width, tile_height = tileset.image_sizes.get(tile_id, tileset.tile_size)
    width, height = size[0] or tile_width, size[1] or tile_height
    if not width or not height:
        raise ValueError(f"the tile object has width {width:g} and height {height:g}, and no tileset gives its size")
    x = tileset.offset[0] * width / (tile_width or width) - tileset.anchor[0] * width
    y = tileset.offset[1] * height / (tile_height or height) - tileset.anchor[1] * height
    return (x, y), (width, height)


class Tileset(NamedTuple):
    """What positions a tile object. Lengths are in pixels, and a size of 0 is unknown."""

    anchor: Vector
    offset: Vector
    tile_size: Vector
    image_sizes: dict[int, Vector]  # by tile ID, for tiles that have their own image


class TilesetEntry(NamedTuple):
    """A tileset as a map or a template in `directory` lists it: embedded in `node`, or named by its source field."""

    first_gid: int
    file_format: Format
    node: TiledNode
    directory: Path


_DEFAULT_TILESET = Tileset(_ANCHORS["unspecified"], (0, 0), (0, 0), {})


def list_tilesets(file_format: Format, root: TiledNode, directory: Path) -> list[TilesetEntry]:
    """Return the tilesets of `root`, a map or a template in `directory`, in ascending order of first gid."""
    entries = [
        TilesetEntry(int(file_format.get_attributes(node).get("firstgid", 1)), file_format, node, directory)
        for node in file_format.get_children(root, "tilesets")
    ]
    return sorted(entries, key=lambda entry: entry.first_gid)


class References:
    """Reads and caches the files that one map refers to, up to MAX_FILE_BYTES in total."""

    def __init__(self, map_path: Path) -> None:
        self.map_directory = map_path.parent.resolve()
        self._map_path = map_path
        self._remaining_bytes = MAX_FILE_BYTES
        self._templates: dict[str, tuple[Fields, list[TilesetEntry]]] = {}
        self._tilesets: dict[int, Tileset] = {}  # by the id() of an entry's node

    def read_template(self, name: str) -> tuple[Fields, list[TilesetEntry]]:
        """Return the fields of the object in the template file `name`, and the template's tilesets."""
        if name not in self._templates:
            with self._replace_errors("template", name):
                path = self._resolve_path("template", self.map_directory / name)
                file_format, root = self._read_file("template", path, _MAX_TEMPLATE_BYTES)
                (node,) = file_format.get_children(root, "object")
                tilesets = list_tilesets(file_format, root, path.parent)
                self._templates[name] = file_format.parse_object(node), tilesets
        return self._templates[name]

    def find_tile(self, entries: list[TilesetEntry], gid: int) -> tuple[Tileset, int]:
        """Return the tileset that contains `gid`, and the tile's ID in it. A missing tileset has Tiled's defaults."""
        index = bisect_right(entries, gid, key=lambda entry: entry.first_gid) - 1
        if index < 0:
            return _DEFAULT_TILESET, gid
        entry = entries[index]
        if id(entry.node) not in self._tilesets:
            self._tilesets[id(entry.node)] = self._read_tileset(entry)
        return self._tilesets[id(entry.node)], gid - entry.first_gid

    def _read_tileset(self, entry: TilesetEntry) -> Tileset:
        """Parse the tileset that `entry` embeds or names. If the named file is missing, return Tiled's defaults."""
        if not (name := entry.file_format.get_attributes(entry.node).get("source")):
            return _parse_tileset(entry.file_format, entry.node)
        with self._replace_errors("tileset", name):
            path = self._resolve_path("tileset", entry.directory / name)
            if not path.exists():
                return _DEFAULT_TILESET
            return _parse_tileset(*self._read_file("tileset", path, MAX_FILE_BYTES))

    @cached_property
    def _project_directory(self) -> Path:
        """The nearest ancestor of the map's directory that has a Tiled project file, or else its parent."""
        projects = (parent for parent in self.map_directory.parents if any(parent.glob("*.tiled-project")))
        return next(projects, self.map_directory.parent)

    def _resolve_path(self, kind: str, path: Path) -> Path:
        """Return the real `path`. Raises ValueError if it leaves the project directory, or lacks a suffix of `kind`."""
        # The lexical check comes first, because on Windows resolving a UNC path connects to its host.
        path = Path(os.path.normpath(path))
        if path.is_relative_to(self._project_directory):
            path = path.resolve()
        if not path.is_relative_to(self._project_directory) or path.suffix.lower() not in _SUFFIXES[kind]:
            raise ValueError(f"path is outside the project directory or lacks the suffix of a {kind}")
        return path

    def _read_file(self, kind: str, path: Path, max_bytes: int) -> tuple[Format, TiledNode]:
        """Return the format and root node of `path`, which must be a `kind` ("template" or "tileset") within limits."""
        if not path.is_file():
            raise ValueError("path is not a regular file")
        text = read_text(path, min(max_bytes, self._remaining_bytes))
        self._remaining_bytes -= len(text)
        file_format = get_format(path)
        root = file_format.parse_text(text)
        # A JSON file may omit its type, but then its suffix must be one that only Tiled uses.
        if file_format.get_type(root) not in (kind, kind if path.suffix.lower() == ".json" else None):
            raise ValueError(f"the file is not a {kind}")
        return file_format, root

    @contextmanager
    def _replace_errors(self, kind: str, name: str) -> Iterator[None]:
        """Give every failure the same message, which reveals neither the file's content nor the reason."""
        try:
            yield
        except (OSError, *PARSE_ERRORS):
            size_limit = f" of at most {_MAX_TEMPLATE_BYTES:,} bytes" if kind == "template" else ""
            raise InputError(
                f"{self._map_path}: {str(name)[:80]!r} must be a Tiled {kind}{size_limit}, under the parent of the "
                f"map's directory or under an ancestor that has a .tiled-project file, and such files must total at "
                f"most {MAX_FILE_BYTES // 10**6} MB; move it there, or export the map with {_EXPORT_OPTIONS[kind]!r}"
            ) from None


def _parse_tileset(file_format: Format, node: TiledNode) -> Tileset:
    fields = file_format.get_attributes(node)
    offset: Fields = next(map(file_format.get_attributes, file_format.get_children(node, "tileoffset")), {})
    alignment = str(fields.get("objectalignment", "unspecified"))
    if alignment not in _ANCHORS:
        raise ValueError(f"objectalignment must be one of {', '.join(_ANCHORS)}, got {alignment[:20]!r}")
    image_sizes = {
        int(file_format.get_attributes(tile)["id"]): size
        for tile in file_format.get_children(node, "tiles")
        if all(size := file_format.get_image_size(tile))
    }
    return Tileset(
        _ANCHORS[alignment],
        (float(offset.get("x", 0)), float(offset.get("y", 0))),
        (float(fields.get("tilewidth", 0)), float(fields.get("tileheight", 0))),
        image_sizes,
    )
