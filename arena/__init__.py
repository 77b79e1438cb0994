"""The public Python API. Names are imported on first access, so that `--help` does not load NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arena.brains import Brain, load_brain, save_brain
    from arena.bsp import Walls
    from arena.evolution import Evolution
    from arena.evolution.operators.offspring import mutate, random_brain
    from arena.matches import Policy, battle, duel, evaluate
    from arena.settings import Settings, variant
    from arena.storage.run_reader import load_run

_MODULE_BY_NAME = {
    "Brain": "brains",
    "Evolution": "evolution",
    "Policy": "matches",
    "Settings": "settings",
    "Walls": "bsp",
    "battle": "matches",
    "duel": "matches",
    "evaluate": "matches",
    "load_brain": "brains",
    "load_run": "storage.run_reader",
    "mutate": "evolution.operators.offspring",
    "random_brain": "evolution.operators.offspring",
    "save_brain": "brains",
    "variant": "settings",
}
__all__ = [
    "Brain",
    "Evolution",
    "Policy",
    "Settings",
    "Walls",
    "battle",
    "duel",
    "evaluate",
    "load_brain",
    "load_run",
    "mutate",
    "random_brain",
    "save_brain",
    "variant",
]


def __getattr__(name: str) -> Any:
    if name == "env":
        return import_module("arena.env")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'arena' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"arena.{_MODULE_BY_NAME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "env"]
