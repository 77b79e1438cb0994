"""Loading a map by built-in name, generator and seed, or file path."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from classifier.notation import suggest_spelling
from maps import grids
from maps.generators import GENERATORS
from maps.map import Map
from maps.validation import MAX_GRID_BYTES, InputError, read_text, read_toml

_BUILT_IN_DIRECTORY = Path(__file__).with_name("builtin")
BUILT_IN_MAPS = tuple(sorted(file.stem for file in _BUILT_IN_DIRECTORY.glob("*.toml")))
DEFAULT_MAP = "outpost"
_GRID_SUFFIXES = (".map", ".tmx", ".tmj", ".json")
MAP_SUFFIXES = (".toml", *_GRID_SUFFIXES)
# A grid file's path with ":CELL", "#LAYERS" or both, in either order.
_GRID_SOURCE = re.compile(
    rf"(?P<path>.+(?:{'|'.join(map(re.escape, _GRID_SUFFIXES))}))"
    r"(?::(?P<cell>[^/\\#]*))?(?:#(?P<selector>.*?)(?(cell)|(?::(?P<final_cell>[0-9]+))?))?",
    re.IGNORECASE,
)


def load(source: str | Path | Map = DEFAULT_MAP, cell: int | None = None) -> Map:
    """Return the map `source`: built-in ("pillars"), generated ("rooms:7"), or a TOML, Moving AI or Tiled file.

    `cell`, or a suffix as in "city.map:10", is the size in units of a Moving AI file's cells or a Tiled file's tiles.
    "level.tmx#Platforms,Rocks" takes the walls from those layers of a Tiled file.
    """
    match = None if isinstance(source, Map) else _GRID_SOURCE.fullmatch(str(source))
    if match and (match["selector"] is None or not Path(match[0]).is_file()):  # a path may contain "#" too
        cell_text = match["final_cell"] or match["cell"]
        if cell is not None and cell_text is not None:
            raise InputError(f"{source}: the cell size is given twice, also as cell={cell}; remove one")
        return _load_grid_map(Path(match["path"]), cell if cell_text is None else cell_text, match["selector"])
    if cell is not None:
        raise InputError(f"cell: only a Moving AI .map file or a Tiled map can be sized, got {cell}; in TOML, set cell")
    if isinstance(source, Map):
        return source
    if isinstance(source, str) and (game_map := _load_named_map(source.strip().lower())):
        return game_map
    path = Path(source)
    if not path.suffix and not path.exists():
        names = [*BUILT_IN_MAPS, *(f"{generator}:1" for generator in GENERATORS)]
        raise InputError(f"{source}: no such map file or built-in map; {suggest_spelling(str(source), names)}")
    return _build_map(read_toml(path), path)


@lru_cache(maxsize=256)
def _load_named_map(name: str) -> Map | None:
    """Return the built-in or generated map `name`, or None if there is none."""
    if name in BUILT_IN_MAPS:
        path = _BUILT_IN_DIRECTORY / f"{name}.toml"
        return _build_map(read_toml(path), path)
    generated = re.fullmatch(rf"({'|'.join(GENERATORS)}):([0-9]{{1,20}})", name)
    return GENERATORS[generated[1]](int(generated[2])) if generated else None


def _load_grid_map(path: Path, cell: int | str | None, selector: str | None) -> Map:
    """Load the Moving AI or Tiled file at `path`, with the unvalidated size `cell` and the layer `selector`."""
    cell_size = None if cell is None else _parse_cell_size(path, cell)
    if path.suffix.lower() == ".map":
        if selector is not None:
            raise InputError(f"{path}: only a Tiled map has layers, got {'#' + selector[:40]!r}; remove it")
        text = read_text(path, MAX_GRID_BYTES)
        return _build_map(grids.parse_moving_ai(text, path, cell_size or grids.DEFAULT_CELL_SIZE), path)
    from maps import tiled  # imported lazily, because pytiled_parser is slow to import

    return _build_map(tiled.parse_tiled_map(path, cell_size, selector), path)


def _parse_cell_size(path: Path, cell: int | str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", str(cell)) or not 1 <= int(cell) <= grids.MAX_CELL_SIZE:
        raise InputError(f"{path}: cell must be an integer from 1 to {grids.MAX_CELL_SIZE}, got {str(cell)[:40]!r}")
    return int(cell)


def _build_map(fields: dict[str, Any], path: Path) -> Map:
    """Validate `fields`, which were read from `path`. The name of the map defaults to the file's stem."""
    game_map = Map.from_mapping(fields, path)
    return game_map if "name" in game_map.model_fields_set else game_map.model_copy(update={"name": path.stem})
