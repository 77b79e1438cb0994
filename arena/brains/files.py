"""Loading and saving brain files, and the built-in brains."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import tomli_w
from pydantic import Field

from arena.brains.brain import MAX_BRAIN_GENES, MAX_NAME_LENGTH, Brain, MatchingOptions, Radar
from arena.brains.trees.tree_brain import TreeBrain
from arena.brains.trees.xml_format import MAX_BRAIN_FILE_BYTES, format_tree_xml, read_tree
from arena.support.file_io import check_suffix, write_atomically
from classifier.notation import suggest_spelling
from maps.validation import InputError, read_toml

_BUILT_IN_FILES = {file.stem: file for file in sorted(Path(__file__).with_name("builtin").iterdir())}
BUILT_IN_BRAINS = tuple(_BUILT_IN_FILES)
# Two benchmark sets, the second harder. Both are held out from self-play.
SCRIPTED_BASELINES = ("sentry", "spinner", "rusher", "patrol", "hunter")
EVOLVED_BASELINES = ("falcon", "heron", "kite", "osprey", "raven", "shrike")
STYLE_EXAMPLES = ("sniper", "brawler", "roamer", "marksman", "gunner", "dancer", "ambusher", "circler")


class _RuleFile(MatchingOptions):
    """The schema of a TOML brain file."""

    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    rules: tuple[str, ...] = Field(max_length=MAX_BRAIN_GENES)
    radar: Radar = Radar()


def load_brain(source: str | Path | Brain) -> Brain:
    """Return the brain for `source`: a built-in name such as "sentry", the path of a brain file, or a `Brain`."""
    if isinstance(source, Brain):
        return source
    if isinstance(source, str) and source.strip().lower() in BUILT_IN_BRAINS:
        return _load_built_in(source.strip().lower())
    if not isinstance(source, str | Path):
        raise InputError(f"{str(source)[:40]} is not a brain; give a Brain, a built-in brain's name, or a file")
    path = Path(source)
    if not path.suffix and not path.exists():
        raise InputError(
            f"{source}: no such brain file or built-in brain; {suggest_spelling(str(source), BUILT_IN_BRAINS)}"
        )
    return read_tree(path) if _is_tree_file(path) else _read_rules(path)


def check_brain_suffix(brain: Brain, path: str | Path) -> None:
    """Raise `InputError` if the suffix of `path` denotes a format other than that of `brain`."""
    path = Path(path)
    if _is_tree_file(path) != isinstance(brain, TreeBrain):
        raise InputError(
            f"{path}: this brain is made of {brain.gene_name}s; save it as {path.with_suffix(brain.suffix)}"
        )
    check_suffix(path, brain.suffix)


def save_brain(brain: str | Path | Brain, path: str | Path, overwrite: bool = False) -> None:
    """Write `brain` to `path` atomically, as TOML for rules or XML for a tree. Only `overwrite` replaces a file."""
    brain = load_brain(brain)
    check_brain_suffix(brain, path)
    text = format_tree_xml(brain) if isinstance(brain, TreeBrain) else _format_rules_toml(brain)
    write_atomically(Path(path), text, overwrite)


def _is_tree_file(path: Path) -> bool:
    return path.suffix.lower() == TreeBrain.suffix


@cache
def _load_built_in(name: str) -> Brain:
    return load_brain(_BUILT_IN_FILES[name])


def _read_rules(path: Path) -> Brain:
    document = _RuleFile.from_mapping(read_toml(path, MAX_BRAIN_FILE_BYTES), path)
    matching = MatchingOptions(**document.model_dump(include=set(MatchingOptions.model_fields)))
    brain = Brain.from_rules(*document.rules, name=str(path))  # errors then start with the path
    return replace(brain, radar=document.radar, matching=matching).with_name(document.name or path.stem)


def _format_rules_toml(brain: Brain) -> str:
    header = tomli_w.dumps({"name": brain.name, **brain.matching.model_dump(), "rules": brain.format_genes()}, indent=2)
    cones = {"chassis": brain.radar.chassis, "turret": brain.radar.turret}
    radar = "".join(f"{name} = {{ field = {cone.field}, range = {cone.range} }}\n" for name, cone in cones.items())
    return f"{header}\n[radar]\n{radar}" + ("" if brain.radar.capped else "capped = false\n")
