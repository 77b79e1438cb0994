"""Tank controllers: signals, rule and tree brains, genome batches, brain files and the built-in brains."""

from arena.brains.batch import GenomeBatch
from arena.brains.brain import Brain, Cone, Radar
from arena.brains.files import (
    BUILT_IN_BRAINS,
    EVOLVED_BASELINES,
    SCRIPTED_BASELINES,
    STYLE_EXAMPLES,
    load_brain,
    save_brain,
)
from arena.brains.rule_brain import RuleBrain
from arena.brains.trees.tree_brain import TreeBrain

__all__ = [
    "BUILT_IN_BRAINS",
    "EVOLVED_BASELINES",
    "SCRIPTED_BASELINES",
    "STYLE_EXAMPLES",
    "Brain",
    "Cone",
    "GenomeBatch",
    "Radar",
    "RuleBrain",
    "TreeBrain",
    "load_brain",
    "save_brain",
]
