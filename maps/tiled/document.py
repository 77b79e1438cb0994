"""Reading the walls of a Tiled file, from the layers that are marked as walls or that a selector names."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from classifier.jit import PointArray
from maps.tiled.formats import (
    MAX_PIXELS,
    STRUCTURE_ERRORS,
    VALUE_ERRORS,
    Format,
    TiledNode,
    Vector,
    count_tiles,
    get_format,
    is_true,
)
from maps.tiled.objects import MapObject, ObjectDefinition, References, apply_template, list_tilesets, parse_object
from maps.validation import MAX_SEGMENTS, TOO_MANY_WALLS_MESSAGE, InputError, read_text

MAX_TILES = 2048**2  # in the map, and in all its collision layers together
MAX_OBJECTS = 50_000
_TILE_LAYER, _OBJECT_LAYER, _GROUP = "tilelayer", "objectgroup", "group"
_KIND_LABELS = {_TILE_LAYER: "tiles", _OBJECT_LAYER: "objects"}
_MAX_LISTED_LAYERS = 50
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WALL_WORD = re.compile(r"colli[sd]|obstacle|(?<![a-z])(wall|solid)s?(?![a-z])", re.IGNORECASE)
_NEGATION = re.compile(r"(?<![a-z])no[nt]?[-_ ]*(colli|obstacle|wall|solid)", re.IGNORECASE)


class TileChunk(NamedTuple):
    tiles: PointArray  # (n, 2): the column and row of each solid tile, in row-major order
    offset: Vector  # pixels


class TiledDocument(NamedTuple):
    column_count: int
    row_count: int
    tile_size: tuple[int, int]  # pixels
    is_infinite: bool
    objects: list[tuple[MapObject, Vector]]  # each with its layer's offset
    chunks: list[TileChunk]


def read_tiled_document(path: Path, selector: str | None = None) -> TiledDocument:
    """Read the walls in `path` of the layers that `selector` names, or by default of the marked layers.

    Unmarked shapes are the walls only in a map that has no tiles. Raises InputError, which lists the layers, if the
    selected layers have no walls, or if the map has tiles and its marked layers have no walls.
    """
    file_format = get_format(path)
    with _translate_errors(path):
        root = file_format.parse_text(read_text(path))
        fields = file_format.get_attributes(root)
        columns, rows, *tile_size = (int(fields[key]) for key in ("width", "height", "tilewidth", "tileheight"))
        if (orientation := str(fields.get("orientation", "orthogonal"))).strip().lower() != "orthogonal":
            raise InputError(f"{path}: its orientation is {orientation[:20]!r}; only orthogonal maps can be played")
        if not 0 < min(tile_size) <= max(tile_size) < MAX_PIXELS:
            raise InputError(f"{path}: tilewidth and tileheight must be from 1 to 1e9, got {tile_size}; correct them")
        if count_tiles(fields) > MAX_TILES:
            raise InputError(
                f"{path}: width {columns} by height {rows} is over the limit of {MAX_TILES:,} tiles; crop it"
            )
        is_infinite = is_true(fields.get("infinite"))
        layers = list(_iter_layers(file_format, Layer(root)))
        reader = _LayerReader(path, root, is_infinite)
        if selector is None:
            wall_layers = [layer for layer in layers if layer.mark]
        else:
            wall_layers = _select_layers(path, layers, selector)
        objects = reader.parse_objects(reader.list_objects(wall_layers))
        chunks = list(reader.read_chunks(wall_layers))
        if not any(map_object.has_outline for map_object, _ in objects) and not any(map(_has_tiles, chunks)):
            if selector is not None:
                raise _make_selection_error(path, layers, "the selected layers contain no walls")
            objects = _read_unmarked_shapes(path, reader, layers)
        return TiledDocument(columns, rows, (tile_size[0], tile_size[1]), is_infinite, objects, chunks)


def _has_tiles(chunk: TileChunk) -> bool:
    return len(chunk.tiles) > 0


def _read_unmarked_shapes(path: Path, reader: _LayerReader, layers: list[Layer]) -> list[tuple[MapObject, Vector]]:
    """Return the visible shapes of a map whose marked layers have no walls. Raises InputError if it has tiles."""
    error = _make_selection_error(path, layers, "the map has tiles, but no layer that is marked as walls contains any")
    unmarked_layers = [layer for layer in layers if not layer.mark]
    # Layers that are too large to decode are assumed to have tiles.
    if reader.count_cells(unmarked_layers) > MAX_TILES or any(map(_has_tiles, reader.read_chunks(unmarked_layers))):
        raise error
    definitions = reader.list_objects([layer for layer in unmarked_layers if layer.visible])
    if any(definition.is_tile for _, definition in definitions):
        raise error
    # An empty object layer that is marked as walls means that the map has none.
    if any(layer.mark and layer.kind == _OBJECT_LAYER for layer in layers):
        return []
    return reader.parse_objects(
        [(layer, item) for layer, item in definitions if layer.mark is None and item.is_visible]
    )


@contextmanager
def _translate_errors(location: object) -> Iterator[None]:
    """Convert the many exceptions that a malformed file causes in pytiled_parser to an InputError at `location`."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{location}: {error} is missing; give a map that Tiled has saved") from None
    except VALUE_ERRORS as error:
        raise InputError(f"{location}: {str(error)[:200]}; correct that, and save it again in Tiled") from None
    except STRUCTURE_ERRORS:
        raise InputError(
            f"{location}: this does not have the structure of a Tiled map; save it again in Tiled"
        ) from None


class _LayerReader:
    """Reads the objects and tiles of one map. Each method ignores layers of the other kind."""

    def __init__(self, path: Path, root: TiledNode, is_infinite: bool) -> None:
        self._path = path
        self._format = get_format(path)
        self._is_infinite = is_infinite
        self._references = References(path)
        self._tilesets = list_tilesets(self._format, root, self._references.map_directory)

    def list_objects(self, layers: list[Layer]) -> list[tuple[Layer, ObjectDefinition]]:
        """Return each object with its layer, and with its template applied."""
        object_layers = (layer for layer in layers if layer.kind == _OBJECT_LAYER)
        nodes = [(layer, node) for layer in object_layers for node in self._format.get_children(layer.node, "objects")]
        if len(nodes) > MAX_OBJECTS:
            raise InputError(f"{self._path}: it has more than the limit of {MAX_OBJECTS:,} objects; remove some")
        definitions = []
        for layer, node in nodes:
            with _translate_errors(self._locate_object(layer, self._format.get_attributes(node).get("id"))):
                instance = ObjectDefinition(self._format.parse_object(node), self._tilesets)
                definitions.append((layer, apply_template(instance, self._references)))
        return definitions

    def parse_objects(self, definitions: list[tuple[Layer, ObjectDefinition]]) -> list[tuple[MapObject, Vector]]:
        """Return each object's geometry with its layer's offset."""
        objects = []
        point_count = 0
        for layer, definition in definitions:
            with _translate_errors(self._locate_object(layer, definition.fields.get("id"))):
                map_object = parse_object(definition, self._references)
            point_count += len(map_object.points) + 2
            if point_count > MAX_SEGMENTS:  # templates can multiply points far beyond the file's size
                raise InputError(f"{self._path}: {TOO_MANY_WALLS_MESSAGE}")
            objects.append((map_object, layer.offset))
        return objects

    def count_cells(self, layers: list[Layer]) -> int:
        """Return the total declared size of `layers`, in tiles, without decoding them."""
        nodes = (layer.node for layer in self._filter_tile_layers(layers))
        parts = (part for node in nodes for part in self._format.get_children(node, "chunks") or [node])
        return sum(map(count_tiles, map(self._format.get_attributes, parts)))

    def read_chunks(self, layers: list[Layer]) -> Iterator[TileChunk]:
        """Yield the nonempty tiles of each chunk of `layers`. A finite layer is one chunk."""
        if self.count_cells(layers) > MAX_TILES:
            raise InputError(
                f"{self._path}: its collision layers are over the limit of {MAX_TILES:,} tiles; merge or crop them"
            )
        for layer in self._filter_tile_layers(layers):
            with _translate_errors(f"{self._path}: layer {layer.label}"):
                parsed: Any = self._format.parse_tile_layer(layer.node)
                for part in [parsed] if parsed.chunks is None else parsed.chunks:
                    width, height = map(int, part.size)
                    if [len(row) for row in part.data] != [width] * height:
                        raise ValueError(f"its tiles do not fill width {width} by height {height} exactly")
                    corner = np.array((0, 0) if part is parsed else part.coordinates, np.int32)
                    yield TileChunk(np.argwhere(np.array(part.data, np.uint32))[:, ::-1] + corner, layer.offset)

    def _filter_tile_layers(self, layers: list[Layer]) -> list[Layer]:
        """Return the tile layers, except the empty ones of an infinite map, which Tiled saves without data."""
        tile_layers = [layer for layer in layers if layer.kind == _TILE_LAYER]
        return [layer for layer in tile_layers if not self._is_infinite or self._format.has_tile_data(layer.node)]

    def _locate_object(self, layer: Layer, object_id: object) -> str:
        """Return an error's prefix for an object. `repr` without its quotes escapes the untrusted `object_id`."""
        return f"{self._path}: layer {layer.label}, object {repr(str(object_id)[:20])[1:-1]}"


class Layer(NamedTuple):
    node: TiledNode
    names: tuple[str, ...] = ()  # of the enclosing groups, outermost first, and then of the layer
    kind: str = _GROUP
    mark: bool | None = None  # True for a label such as "Walls", False for "No collision", None for neither
    visible: bool = True
    offset: Vector = (0, 0)  # pixels

    @property
    def label(self) -> str:
        """The layer's path, truncated and quoted for error messages."""
        return repr("/".join(self.names)[-80:])


def _iter_layers(file_format: Format, group: Layer) -> Iterator[Layer]:
    """Yield the tile and object layers under `group`. They inherit its offset, mark and visibility."""
    for node in file_format.get_children(group.node, "layers"):
        fields = file_format.get_attributes(node)
        name = str(fields.get("name", ""))
        x, y = group.offset[0] + float(fields.get("offsetx", 0)), group.offset[1] + float(fields.get("offsety", 0))
        if not abs(x) + abs(y) < MAX_PIXELS:
            raise ValueError(f"layer {name[:40]!r} must have an offset below {MAX_PIXELS:g} pixels, got {x:g}, {y:g}")
        properties = map(file_format.get_attributes, file_format.get_children(node, "properties"))
        flags = [entry.get("name") for entry in properties if is_true(entry.get("value"))]
        mark = _get_mark([name, fields.get("class"), *flags], group.mark)
        visible = group.visible and is_true(fields.get("visible", True))
        layer = Layer(node, (*group.names, name[:200]), file_format.get_layer_type(node), mark, visible, (x, y))
        if layer.kind == _GROUP:
            yield from _iter_layers(file_format, layer)
        elif layer.kind in _KIND_LABELS:
            yield layer


def _get_mark(labels: list[object], inherited_mark: bool | None) -> bool | None:
    """Return the `Layer.mark` that `labels` (name, class and true properties) imply, or else `inherited_mark`."""
    phrases = [_CAMEL_CASE_BOUNDARY.sub(" ", str(label)) for label in labels]
    marks = [not _NEGATION.search(text) for text in phrases if _WALL_WORD.search(text) or _NEGATION.search(text)]
    return any(marks) if marks else inherited_mark


def _select_layers(path: Path, layers: list[Layer], selector: str) -> list[Layer]:
    """Return the layers that `selector` names, in file order.

    `selector` is a CSV row of the names or paths ("Group/Layer") of layers or groups. Letter case matters only if
    some layer matches exactly. Raises InputError for a name that matches no layer.
    """
    selected_indices: set[int] = set()
    for field in next(csv.reader([selector], skipinitialspace=True)) or [""]:
        name = field.strip()
        exact = {index for index, layer in enumerate(layers) if name in _list_aliases(layer)}
        matches = exact or {
            index for index, layer in enumerate(layers) if name.casefold() in map(str.casefold, _list_aliases(layer))
        }
        if not name or not matches:
            raise _make_selection_error(path, layers, f"no layer is named {name[:80]!r}")
        selected_indices |= matches
    return [layers[index] for index in sorted(selected_indices)]


def _list_aliases(layer: Layer) -> list[str]:
    """Return the name and the path of `layer` and of each group that encloses it."""
    names = [name.strip() for name in layer.names]
    return names + ["/".join(names[:length]) for length in range(2, len(names) + 1)]


def _make_selection_error(path: Path, layers: list[Layer], problem: str) -> InputError:
    """Return an error that states `problem`, lists `layers` and shows how to select some."""
    entries = [f"{layer.label} ({_KIND_LABELS[layer.kind]})" for layer in layers[:_MAX_LISTED_LAYERS]]
    if len(layers) > len(entries):
        entries.append(f"and {len(layers) - len(entries):,} more")
    return InputError(
        f"{path}: {problem}. Its layers are: {', '.join(entries) or 'none'}. Select those that contain the walls, "
        f"as in {path.name}#Layer or {path.name}#Layer,Layer, or put 'collision' in their names"
    )
