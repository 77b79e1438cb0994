"""Staged evolution of a behavior tree, and the `stage` command."""

from pathlib import Path

import arena
import maps
from arena.brains.signals import MOVEMENT_MODULE, TURRET_MODULE
from arena.brains.trees import nodes
from arena.experiments.staged_trees import STAGED_SETTINGS, evolve_stages


def find_controlled_modules(tree):
    actions = tree.signal_genes[tree.genes[:, nodes.TYPE_DEPTH] % nodes.DEPTH_STRIDE == nodes.DO, nodes.MASK]
    return {module for module in (MOVEMENT_MODULE, TURRET_MODULE) if (actions & module).any()}


def test_each_stage_evolves_its_own_module_and_preserves_earlier_layers():
    settings = arena.variant(**STAGED_SETTINGS | {"population": 20, "mutation_rate": 1})
    scouting, attack, defense, _ = evolve_stages(settings, maps.load(), [arena.load_brain("sentry")], 1, 1, 8, None)
    assert [find_controlled_modules(stage.last_layer) for stage in (scouting, attack, defense)] == [
        {MOVEMENT_MODULE},
        {TURRET_MODULE},
        {MOVEMENT_MODULE},
    ]
    for earlier, later in (scouting, attack), (attack, defense):
        assert later.champion.format_genes()[: len(earlier.champion.genes)] == earlier.champion.format_genes()
    assert defense.champion.radar == attack.champion.radar


def test_staged_tree_wins_more_than_any_single_layer(thinktank):
    result = thinktank.get_json("stage --against sentry --out staged.xml --chart curves.png --generations 25")
    assert list(result["fitness"]) == ["scouting", "attack", "defence", "timings"]
    assert result["win_rate"] > max(result["alone"].values()) + 0.2
    subtree_names = [line.split()[1] for line in arena.load_brain("staged.xml").format_genes() if "SubTree" in line]
    assert subtree_names[:2] == ["scouting", "attack"]
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
