"""Only one file uses Numba's private API, and the classifier does not mention its application."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_sources(*packages):
    files = [file for package in packages for file in (ROOT / package).rglob("*.py")]
    assert files
    return {file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8") for file in files}


def iter_dotted_names(source):
    """Yield every name that `source` imports, and every attribute expression in it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_only_numba_internals_uses_numba_core():
    users = {
        path
        for path, source in read_sources("arena", "classifier", "maps", "tests").items()
        if any(name.split(".")[:2] == ["numba", "core"] for name in iter_dotted_names(source))
    }
    assert users == {"classifier/jit/numba_internals.py"}


def test_classifier_source_does_not_mention_tanks_arena_or_maps():
    forbidden = re.compile(r"tank|arena|(?<![a-z])maps(?![a-z])", re.IGNORECASE)
    lines = [(path, line) for path, source in read_sources("classifier").items() for line in source.splitlines()]
    assert [(path, line) for path, line in lines if forbidden.search(line)] == []
