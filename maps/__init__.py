"""The `Map` type, its file formats, the built-in maps and seeded map generators."""

from maps.generators import GENERATORS
from maps.loading import BUILT_IN_MAPS, DEFAULT_MAP, MAP_SUFFIXES, load
from maps.map import Map
from maps.validation import InputError

__all__ = ["BUILT_IN_MAPS", "DEFAULT_MAP", "GENERATORS", "MAP_SUFFIXES", "InputError", "Map", "load"]
