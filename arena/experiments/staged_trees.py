"""Staged evolution of a behavior tree: one subtree after another, each for its own goal, and finally their timings.

Each subtree controls only one module of the tank, and evolves in its final position, alongside the earlier subtrees.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch, TreeBrain
from arena.brains.brain import GeneArray
from arena.brains.signals import NOTATION
from arena.brains.trees import nodes
from arena.evolution.evolution import Evolution
from arena.evolution.operators.offspring import generate_population
from arena.evolution.pruning import remove_introns
from arena.evolution.racing import EvaluationConfig, Rungs, select_best
from arena.settings import Settings
from maps import Map

# The `mutable` setting of each stage. Defense is a later layer than scouting, so it overrides it.
MODULE_BY_GOAL = {"scouting": "driving", "attack": "gunnery", "defence": "driving"}
STAGED_SETTINGS = {
    **{"brain": "trees", "tanks": 2, "population": 100, "selection": "rank", "breeders": 0.5, "replacement": "rounds"},
    **{"crossover": "subtree", "crossover_rate": 0.5, "mutation_rate": 0.05, "mutations": 3, "max_rules": 16},
}
_HIT_SIGNALS = ("hitFront", "hitLeft", "hitRight", "hitBack")
_INITIAL_DEFENSE_MILLISECONDS = 250
_EMPTY_TREE = Brain.from_rules().to_tree()


class StageResult(NamedTuple):
    goal: str
    champion: Brain  # the whole tree, with the layers of the earlier stages
    generation_numbers: list[int]
    mean_fitness: list[float]  # of the population, in each of `generation_numbers`

    @property
    def last_layer(self) -> Brain:
        """The champion with only its last layer, which is the one that a subtree's stage evolved."""
        genes = self.champion.signal_genes
        depths = genes[:, nodes.TYPE_DEPTH] // nodes.DEPTH_STRIDE
        start = np.flatnonzero(depths == 1)[-1]  # the layers are the children of the root, which is gene 0
        return self.champion.with_signal_genes(np.vstack([genes[:1], genes[start:]]))


def _build_branch(node_type: int, *children: GeneArray, parameter: int = 0, bits: Sequence[int] = (0, 0)) -> GeneArray:
    """Return the genes of a node at depth 0, whose last two words are `bits`, then `children` one level deeper."""
    indented = [child + np.array([nodes.DEPTH_STRIDE, 0, 0, 0]) for child in children]
    return np.vstack([[node_type, parameter, *bits], *indented])


def _build_layer(goal: str, subtree: Brain, settings: Settings) -> GeneArray:
    """Return `subtree` named for `goal`. Defense runs for a set time after a warning or, without a warner, a hit."""
    named = _build_branch(nodes.SUBTREE, subtree.signal_genes, bits=nodes.encode_subtree_name(goal))
    if goal != "defence":
        return named
    signals = ("shellOnCourse",) if settings.has_sensor("shell_warner") else _HIT_SIGNALS
    conditions = [_build_branch(nodes.IF, bits=NOTATION.parse_bits(signal)) for signal in signals]
    trigger = conditions[0] if len(conditions) == 1 else _build_branch(nodes.FALLBACK, *conditions)
    timed = _build_branch(nodes.TIMEOUT, named, parameter=_INITIAL_DEFENSE_MILLISECONDS)
    return _build_branch(nodes.SEQUENCE, trigger, timed)


def _generate_seed_brains(goal: str, base: Brain | None, settings: Settings, seed: int) -> list[Brain]:
    """Return a population of `base` plus a random layer for `goal`. A turret layer has its own random turret cone."""
    base_genes = base.signal_genes if base else _build_branch(nodes.LAYERS)
    brains: list[Brain] = []
    for subtree in generate_population(settings, settings.population, seed).to_brains():
        # Dropping the temporary root leaves the layer at depth 1, ready to append to `base_genes`.
        layer = _build_branch(nodes.LAYERS, _build_layer(goal, subtree, settings))[1:]
        radar = base.radar if base else subtree.radar
        if MODULE_BY_GOAL[goal] == "gunnery":
            radar = radar.model_copy(update={"turret": subtree.radar.turret})
        brains.append(TreeBrain.from_signal_genes("staged", np.vstack([base_genes, layer]), radar))
    return brains


def evolve_stages(
    settings: Settings,
    game_map: Map,
    opponents: Sequence[Brain],
    seed: int,
    thread_count: int | None,
    generation_count: int | None,
    seconds: float | None,
) -> Iterator[StageResult]:
    """Yield each stage's result, after evolving it against `opponents` for `generation_count` generations or `seconds`.

    `settings.max_rules` limits the nodes of each subtree. The last champion is the best of all stages, without introns.
    """

    def evolve_stage(goal: str, stage_settings: Settings, seed_brains: Sequence[Brain], stage_seed: int) -> StageResult:
        evolution = Evolution(stage_settings, game_map, stage_seed, thread_count, seed_brains, opponents)
        rows = [row for step in evolution.iter_steps(generation_count, seconds) for row in step.statistics]
        mean_fitness = [row.metrics["fitness"] or 0 for row in rows]
        return StageResult(goal, evolution.champion(), [row.generation for row in rows], mean_fitness)

    champions: list[Brain] = []  # newest first
    for stage_seed, (goal, module) in enumerate(MODULE_BY_GOAL.items(), seed):
        base = champions[0] if champions else None
        stage_settings = settings.with_changes(score=goal, mutable=module)
        seed_brains = _generate_seed_brains(goal, base, stage_settings, stage_seed)
        # The nodes outside the evolving subtree: the earlier layers (or only the root), and this layer's wrapper.
        fixed_node_count = (len(base.genes) if base else 1) + len(_build_layer(goal, _EMPTY_TREE, stage_settings)) - 1
        stage_settings = stage_settings.with_changes(max_rules=settings.max_rules + fixed_node_count)
        stage = evolve_stage(goal, stage_settings, seed_brains, stage_seed)
        yield stage
        champions.insert(0, stage.champion)
    timing_settings = settings.with_changes(score="margin", mutable="timings", crossover="uniform")
    stage = evolve_stage("timings", timing_settings, champions[:1], seed + len(MODULE_BY_GOAL))
    # A short or unlucky stage can make the tree worse, so the champions of all stages compete on wins.
    champions.insert(0, stage.champion)
    evaluation = EvaluationConfig(
        settings.with_changes(score="survival"), game_map, seed, GenomeBatch.from_brains(opponents), thread_count
    )
    best = champions[select_best(champions, evaluation, Rungs.STAGE_FINAL)]
    yield stage._replace(champion=remove_introns(best, evaluation))
