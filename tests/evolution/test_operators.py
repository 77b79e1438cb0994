"""The kernels for variation and selection give exactly the results of their reference implementations."""

import math
import random
from itertools import accumulate

import numpy as np
import pytest

import arena
import maps
from arena.brains import GenomeBatch
from arena.brains.brain import TREE_BRAIN
from arena.brains.trees.nodes import DEPTH_STRIDE, NODE_TYPES
from arena.evolution.algorithms.genetic import GeneticEpoch
from arena.evolution.generation import Generation
from arena.evolution.operators.offspring import NO_PARENT, breed_children, generate_population
from arena.settings.sensors import SENSORS
from tests.classifier.reference import mix_seed
from tests.evolution.reference_operators import CONTROLS, Genome, Node, Rng, make_child, make_founder

TAGS = [node_type.tag for node_type in NODE_TYPES]
CROSSOVERS = ["single-point", "two-point", "uniform", "subtree"]
BASE = arena.Settings(
    vocabulary="words",
    **{sensor.key: False for sensor in SENSORS},
    tanks=4,
    time_limit=1,
    economy="time",
    radar="both",
    radar_shape="evolved",
    radar_limit="capped",
    brain="rules",
    choose="all",
    actions="momentary",
    unmatched="nothing",
    conditions=2,
    max_rules=16,
    score="survival",
    replacement="rounds",
    population=12,
    rounds=1,
    rotation=False,
    islands=1,
    selection="podium",
    breeders=1,
    crossover="none",
    crossover_rate=0.5,
    mutation_rate=1,
    mutations=3,
    mutable="all",
    parsimony=0,
)
MUTATION_FAMILIES = {
    "bit rules": {"vocabulary": "bits"},
    "macro rules": {},
    "trees": {"brain": "trees"},
    "trees ignore vocabulary": {"brain": "trees", "vocabulary": "bits"},
}
CHANGES = [
    {},
    {"max_rules": 1},
    {"max_rules": 3, "radar": "none"},
    {"max_rules": 40, "mutations": 12, "radar_limit": "charged"},
    {"actions": "latched", "conditions": 32, "radar": "turret"},
    {"mutation_rate": 0.4, "radar_shape": "fixed", "radar": "chassis"},
    {"mutable": "timings"},
]


def build_tree(rows):
    path = []
    for type_depth, *values in rows:
        path[type_depth // DEPTH_STRIDE :] = [Node(TAGS[type_depth % DEPTH_STRIDE], *values)]
        if len(path) > 1:
            path[-2].children.append(path[-1])
    return path[0]


def flatten_tree(tree):
    return [
        [TAGS.index(node.tag) + DEPTH_STRIDE * depth, node.parameter, node.mask, node.pattern]
        for node, _, depth in tree.list_nodes()
    ]


def to_reference_genomes(batch):
    genomes = []
    for header, genes in zip(batch.headers, batch.genes, strict=True):
        rows = genes[: header["gene_count"]].tolist()
        cones = [(float(header[f"{part}_field"]), float(header[f"{part}_range"])) for part in ("chassis", "turret")]
        is_tree = header["kind"] == TREE_BRAIN
        genomes.append(Genome(build_tree(rows) if is_tree else rows, cones, int(header["lineage_id"])))
        assert not is_tree or flatten_tree(genomes[-1].genes) == rows
    return genomes


def check_children(batch, settings, seed, count):
    """Breed `count` children of random parents with the kernels and with the reference, and return them."""
    sampler = random.Random(seed)
    rng = Rng(seed)
    parents = dict(enumerate(to_reference_genomes(batch)))
    parents_a = sampler.choices(range(batch.size), k=count)
    parents_b = sampler.choices([NO_PARENT] if settings.crossover == "none" else range(NO_PARENT, batch.size), k=count)
    children = breed_children(batch, np.array(parents_a), np.array(parents_b), settings, seed)
    for child, index_a, index_b in zip(to_reference_genomes(children), parents_a, parents_b, strict=True):
        assert child == make_child(rng, settings, parents[index_a], parents.get(index_b)), seed
    assert children.headers["parent_index"].tolist() == parents_a
    return children


@pytest.mark.parametrize("changes", CHANGES, ids=str)
@pytest.mark.parametrize("family", MUTATION_FAMILIES)
def test_founders_match_reference(family, changes):
    settings = BASE.with_changes(**MUTATION_FAMILIES[family], **changes)
    for seed in [*range(8), 2**63 - 1]:
        rng = Rng(seed)
        expected = [make_founder(rng, settings, index) for index in range(3)]
        assert to_reference_genomes(generate_population(settings, 3, seed)) == expected


@pytest.mark.parametrize("crossover", ["none", *CROSSOVERS])
@pytest.mark.parametrize("family", MUTATION_FAMILIES)
def test_descendants_match_reference(family, crossover):
    for index, changes in enumerate(CHANGES):
        settings = BASE.with_changes(crossover=crossover, **MUTATION_FAMILIES[family], **changes)
        batch = generate_population(settings, 6, index)
        for generation in range(8):
            seed = random.Random(f"{crossover}{index}{generation}").getrandbits(63)
            batch = check_children(batch, settings, seed, 6)


def make_edge_case_parents():
    """Return what a few generations never produce: empty, oversized and too deep genomes, rare nodes, extreme cones."""
    trees = [Node("Do", 3_600_000, 511, 5), Node("AlwaysFailure"), Node("ForceFailure", children=[Node("Sleep")])]
    trees.append(Node("Parallel", 1, 1, 0, [Node("If"), Node("SubTree", 0, 65, 66, [Node("AlwaysSuccess")])]))
    branches = [Node("If"), Node("RunOnce", 0, 1, 0, [Node("Do")]), Node("RetryUntilSuccessful", 2, 0, 0, [Node("Do")])]
    trees += [Node("IfThenElse", children=branches), Node("Parallel", 3, 2, 0, branches)]
    trees.append(Node("SequenceWithMemory", children=[Node("WhileDoElse", children=branches[:2])]))
    for height in 7, 8, 9:
        tree = Node("If", 0, 512, 512)
        for level in range(height):
            tree = Node(CONTROLS[level % 5], children=[tree, Node("After", 50)][: 2 - level % 2])
        trees.append(tree)
    genes = [*map(flatten_tree, trees), *([[512, 512, 511, rule] for rule in range(count)] for count in (0, 1, 20))]
    batch = GenomeBatch.create_empty(len(genes), 20)
    for index, (header, rows) in enumerate(zip(batch.headers, genes, strict=True)):
        batch.genes[index, : len(rows)] = np.reshape(rows, (-1, 4))
        header["gene_count"], header["kind"], header["lineage_id"] = len(rows), index < len(trees), index
        header["chassis_field"], header["chassis_range"], header["turret_field"], header["turret_range"] = (
            180,
            40,
            6,
            800,
        )
    return batch


@pytest.mark.parametrize("vocabulary", ["words", "bits"])
@pytest.mark.parametrize("max_rules", [2, 32])
@pytest.mark.parametrize("crossover", ["none", *CROSSOVERS])
def test_children_of_edge_case_parents_match_reference(vocabulary, crossover, max_rules):
    settings = BASE.with_changes(vocabulary=vocabulary, crossover=crossover, max_rules=max_rules)
    for seed in range(5):
        check_children(make_edge_case_parents(), settings, random.Random(f"{crossover}{seed}").getrandbits(63), 50)


def compute_mean_scores(matches, settings):
    """Return each genome's mean score, minus 1e-10 for each rank as a tie-break. Fillers get no score."""
    size = settings.population
    fitness = [0.0] * size
    rows = zip(matches.participants.tolist(), matches.scores.tolist(), matches.rankings.tolist(), strict=True)
    for participants, scores, ranking in rows:
        for rank, player_index in enumerate(ranking):
            if participants[player_index] < 2 * size:
                fitness[participants[player_index] % size] += scores[player_index] / settings.rounds - rank * 1e-10
    return fitness


def apply_parsimony(settings, fitness, genomes):
    mean = sum(fitness) / len(fitness)
    deviation = math.sqrt(max(sum(value**2 for value in fitness) / len(fitness) - mean**2, 0))
    penalty = settings.parsimony * deviation / settings.max_rules
    excess_lengths = [max(len(genome.genes) - settings.max_rules / 2, 0) for genome in genomes]
    return [value - penalty * excess for value, excess in zip(fitness, excess_lengths, strict=True)]


def rank_by_fitness(rng, fitness):
    """Return the indices, best first. The passes before the last affect only the order of ties."""
    order = rng.shuffle_items(range(len(fitness)))
    gap = len(fitness)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for start in range(gap):
            order[start::gap] = sorted(order[start::gap], key=lambda index: -fitness[index])
    return order


def replace_worst(rng, settings, fitness, genomes, order):
    group_count = math.ceil(len(genomes) / settings.tanks)
    children = {}
    for group in (order[start::group_count] for start in range(group_count)):
        best, worst = max(group, key=fitness.__getitem__), min(group, key=fitness.__getitem__)
        for index in group:
            parent = best if index == worst else index
            children[index] = parent, make_child(rng, settings, genomes[parent])
    return [children[index] for index in range(len(genomes))]


def breed_by_sampling(rng, settings, fitness, genomes):
    count = math.ceil(len(genomes) * settings.breeders)
    candidates = rank_by_fitness(rng, fitness)[:count]
    weights = {
        "tournament": [rest**4 - (rest - 1) ** 4 for rest in range(count, 0, -1)],  # the ways to be the best of four
        "rank": range(count, 0, -1),
        "proportionate": [fitness[index] - min(fitness) + 1e-9 for index in candidates],
    }[settings.selection]
    cdf = list(accumulate(weights))

    def sample_parent():
        threshold = rng.random_float() * cdf[-1]
        return next(index for index, total in zip(candidates, cdf, strict=True) if total > threshold)

    children = []
    for _ in genomes:
        index_a = sample_parent()
        is_crossed = settings.crossover != "none" and rng.random_float() < settings.crossover_rate
        parent_b = genomes[sample_parent()] if is_crossed else None
        children.append((index_a, make_child(rng, settings, genomes[index_a], parent_b)))
    return children


def breed_generation(seed, number, settings, fitness, genomes):
    """Return (parent index, child) for each child."""
    rng = Rng(mix_seed(seed, number))
    order = range(len(genomes))
    for _ in range(settings.rounds):
        order = rng.shuffle_items(order)
    if settings.selection == "podium":
        return replace_worst(rng, settings, fitness, genomes, order)
    return breed_by_sampling(rng, settings, fitness, genomes)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("selection", ["podium", "tournament", "rank", "proportionate"])
def test_generations_match_reference(selection, seed):
    sampler = random.Random(f"{selection}{seed}")
    settings = BASE.with_changes(
        selection=selection,
        **list(MUTATION_FAMILIES.values())[seed % 4],
        parsimony=[0, 0.5, 4][seed % 3],
        crossover=["none", *CROSSOVERS][seed % 5],
        population=sampler.choice([4, 5, 12, 23]),
        rounds=sampler.choice([1, 3]),
        breeders=sampler.choice([1, 1, 0.5, 0.01]),
    )
    size = settings.population
    batch = generate_population(settings, settings.population, seed)
    genomes = to_reference_genomes(batch)
    epoch = GeneticEpoch(Generation(5, settings, maps.load("open"), seed, batch, batch), 3)
    # Eighths sum exactly in any order. The scores are first mostly distinct, then often tied, then all equal.
    for step, spread in enumerate([4000, 1, 0]):
        epoch.evaluate_population(thread_count=1)
        assert epoch.workspace.selection.fitness.tolist() == compute_mean_scores(epoch.workspace.matches, settings)
        scores = [sampler.randint(-spread, spread) / 8 for _ in range(size)]
        epoch.breed_population(np.array(scores))
        fitness = apply_parsimony(settings, scores, genomes)
        assert epoch.workspace.log.fitness[step].tolist() == [sum(scores) / size, max(scores)]
        assert epoch.workspace.selection.fitness.tolist() == fitness
        parent_indices, genomes = zip(*breed_generation(seed, 5 + step, settings, fitness, genomes), strict=True)
        offspring = epoch.workspace.population.genomes.take_rows(
            slice(size, 2 * size) if step % 2 == 0 else slice(size)
        )
        assert tuple(offspring.headers["parent_index"]) == parent_indices
        assert tuple(to_reference_genomes(offspring)) == genomes
