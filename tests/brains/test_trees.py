"""Behavior trees: node semantics, file errors, and the invariants that evolution keeps."""

from pathlib import Path

import numpy as np
import py_trees
import pytest
from hypothesis import given
from hypothesis import strategies as st
from py_trees.common import ParallelPolicy, Status

import arena
from arena import Evolution, load_brain, save_brain
from arena.brains import TreeBrain
from arena.brains.signals import NOTATION, STATUS_ACTIONS
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import FAILURE, RUNNING, SKIPPED, SUCCESS, replay_tree
from arena.evolution import recording
from arena.evolution.pruning import build_population_evaluation, remove_introns
from arena.settings import resolve_settings
from arena.settings.variants import FIXED_OPPONENT_OVERRIDES
from maps import InputError

PY_TREES_STATUSES = {SUCCESS: Status.SUCCESS, FAILURE: Status.FAILURE, RUNNING: Status.RUNNING}
TREES = resolve_settings("trees").with_changes(population=16)
SENSED = [1 << bit for bit in range(10, 14)]


def load_tree_brain(body, others=""):
    main = f'<BehaviorTree ID="Main">{body}</BehaviorTree>'
    Path("tree.xml").write_text(f'<root BTCPP_format="4" main_tree_to_execute="Main">\n{main}{others}</root>')
    return load_brain("tree.xml")


class Leaf(py_trees.behaviour.Behaviour):
    """A condition on a bit if it has no duration, or else an action."""

    def __init__(self, blackboard, bit, ticks):
        super().__init__("leaf")
        self.blackboard, self.bit, self.ticks = blackboard, bit, ticks

    def initialise(self):
        self.remaining_ticks = self.ticks

    def update(self):
        if not self.ticks:
            return Status.SUCCESS if self.blackboard["status"] & self.bit else Status.FAILURE
        self.blackboard["status"] |= self.bit
        self.remaining_ticks -= 1
        return Status.RUNNING if self.remaining_ticks else Status.SUCCESS


CONTROLS = {
    nodes.SEQUENCE: lambda children: py_trees.composites.Sequence("", True, children),
    nodes.REACTIVE_SEQUENCE: lambda children: py_trees.composites.Sequence("", False, children),
    nodes.FALLBACK: lambda children: py_trees.composites.Selector("", True, children),
    nodes.REACTIVE_FALLBACK: lambda children: py_trees.composites.Selector("", False, children),
    nodes.THOROUGH_PARALLEL: lambda children: py_trees.composites.Parallel(
        "", ParallelPolicy.SuccessOnAll(True), children
    ),
    nodes.REACTIVE_PARALLEL: lambda children: py_trees.composites.Parallel(
        "", ParallelPolicy.SuccessOnAll(False), children
    ),
}
DECORATORS = {
    nodes.INVERTER: lambda children: py_trees.decorators.Inverter("", *children),
    nodes.FORCE_SUCCESS: lambda children: py_trees.decorators.FailureIsSuccess("", *children),
    nodes.FORCE_FAILURE: lambda children: py_trees.decorators.SuccessIsFailure("", *children),
    nodes.REPEAT: lambda children: py_trees.decorators.Repeat("", *children, 2),
}
shapes = st.recursive(
    st.tuples(st.just(nodes.IF), st.sampled_from(SENSED), st.just(0))
    | st.tuples(st.just(nodes.DO), st.sampled_from([1 << bit for bit in range(9)]), st.integers(1, 3)),
    lambda inner: (
        st.tuples(st.sampled_from(list(CONTROLS)), st.lists(inner, min_size=1, max_size=4))
        | st.tuples(st.sampled_from(list(DECORATORS)), st.lists(inner, min_size=1, max_size=1))
    ),
    max_leaves=14,
)


def encode_genes(shape, depth=0):
    node_type, *rest = shape
    if node_type in (nodes.IF, nodes.DO):
        return [(node_type + nodes.DEPTH_STRIDE * depth, round(rest[1] * 1000 / 30), rest[0], rest[0])]
    gene = node_type + nodes.DEPTH_STRIDE * depth, 2 * (node_type == nodes.REPEAT), 1, 0
    return [gene, *(gene for child in rest[0] for gene in encode_genes(child, depth + 1))]


def build_py_tree(shape, blackboard):
    node_type, *rest = shape
    if node_type in (nodes.IF, nodes.DO):
        return Leaf(blackboard, *rest)
    return (CONTROLS | DECORATORS)[node_type]([build_py_tree(child, blackboard) for child in rest[0]])


@given(st.lists(shapes, min_size=5, max_size=5), st.integers(0, 2**32))
def test_common_nodes_match_py_trees(tree_shapes, seed):
    statuses = np.random.default_rng(seed).integers(16, size=24).repeat(2)[:24] * SENSED[0]
    for shape in tree_shapes:
        blackboard, genes = {}, TreeBrain("random", encode_genes(shape)).genes
        reference = build_py_tree(shape, blackboard)
        for age in range(len(statuses)):
            blackboard["status"] = int(statuses[age])
            reference.tick_once()
            outputs, results = replay_tree(genes, statuses[: age + 1], 0, 30)
            assert (outputs[-1], PY_TREES_STATUSES[results[-1, 0]]) == (blackboard["status"], reference.status)


def format_results(body, ticks=8, seed=0):
    """Return the initial of the root's result on each tick: upper case if the tank fired, and a dash if skipped."""
    genes, letters = load_tree_brain(body).genes, ""
    for age in range(1, ticks + 1):
        outputs, results = replay_tree(genes, np.zeros(age), seed, 30)
        letter = "-" if results[-1, 0] == SKIPPED else PY_TREES_STATUSES[results[-1, 0]].name[0]
        letters += letter if outputs[-1] & NOTATION.parse_bits("fire")[0] else letter.lower()
    return letters


FIRE, BURST = '<Do bits="fire"/>', '<Do bits="fire" msec="100"/>'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (BURST, "RRSRRSRR"),
        ('<Sleep msec="100"/>', "rrrsrrrs"),
        ('<After msec="100"/>', "fffsssss"),
        (f'<Timeout msec="66">{BURST}</Timeout>', "RRfRRfRR"),
        (f'<Delay delay_msec="66">{FIRE}</Delay>', "rrSrrSrr"),
        (f'<Cooldown msec="100">{FIRE}</Cooldown>', "SfffSfff"),
        (f'<Repeat num_cycles="3">{FIRE}</Repeat>', "RRSRRSRR"),
        (f'<Repeat num_cycles="-1">{FIRE}</Repeat>', "RRRRRRRR"),
        (f'<Parallel success_count="1"><Sleep msec="999"/>{BURST}</Parallel>', "RRSRRSRR"),
        (f'<Parallel success_count="1" failure_count="2"><AlwaysFailure/>{BURST}</Parallel>', "RRSRRSRR"),
        (f"<RandomFallback><AlwaysFailure/>{FIRE}<AlwaysFailure/></RandomFallback>", "SSSSSSSS"),
        (f'<Sequence>{FIRE}<Do bits="!fire"/></Sequence>', "ssssssss"),
        ('<SubTree ID="fire"/>', "ffffffff"),
        (f'<Layers><AlwaysFailure/><Sequence><Sleep msec="66"/>{FIRE}</Sequence></Layers>', "rrRrrRrr"),
        (f'<Parallel><If bits="tankAheadTurret"/>{FIRE}</Parallel>', "ffffffff"),
        (f'<ThoroughParallel><If bits="tankAheadTurret"/>{FIRE}</ThoroughParallel>', "FFFFFFFF"),
        (f'<Parallel success_count="1"><AlwaysSuccess/>{FIRE}</Parallel>', "ssssssss"),
        (f'<Timeout msec="0">{BURST}</Timeout>', "RRSRRSRR"),
        (f'<Timeout msec="1">{BURST}</Timeout>', "ffffffff"),
        (f'<SequenceWithMemory>{FIRE}<After msec="100"/></SequenceWithMemory>', "FffsSSSS"),
        ('<RetryUntilSuccessful num_attempts="3"><After msec="133"/></RetryUntilSuccessful>', "rrfrssss"),
        (f"<KeepRunningUntilFailure><RunOnce>{BURST}</RunOnce></KeepRunningUntilFailure>", "RRRrrrrr"),
        (f'<IfThenElse><After msec="33"/><AlwaysFailure/>{BURST}</IfThenElse>', "RRSfffff"),
        (f'<WhileDoElse><After msec="33"/><AlwaysFailure/>{BURST}</WhileDoElse>', "Rfffffff"),
        (f"<RunOnce>{BURST}</RunOnce>", "RRS-----"),
        (f'<RunOnce then_skip="false">{BURST}</RunOnce>', "RRSsssss"),
        (f"<Fallback><RunOnce><AlwaysSuccess/></RunOnce>{FIRE}</Fallback>", "sSSSSSSS"),
    ],
)
def test_node_gives_expected_result_on_each_tick(body, expected):
    assert format_results(body) == expected


RUN_ONCE = "<RunOnce><AlwaysSuccess/></RunOnce>"


@pytest.mark.parametrize("tag", ["IfThenElse", "WhileDoElse"])
def test_conditional_propagates_skipped_condition(tag):
    conditional = f"<{tag}>{RUN_ONCE}<AlwaysSuccess/>{FIRE}</{tag}>"
    assert format_results(conditional, 4) == "s---"
    assert format_results(f"<{tag}>{RUN_ONCE}{FIRE}</{tag}>", 4) == "S---"
    assert format_results(f"<Sequence><{tag}>{RUN_ONCE}<AlwaysFailure/></{tag}>{FIRE}</Sequence>", 4) == "fSSS"
    assert (
        format_results(f"<{tag}><Fallback>{RUN_ONCE}<AlwaysFailure/></Fallback><AlwaysSuccess/>{FIRE}</{tag}>", 4)
        == "sSSS"
    )


@pytest.mark.parametrize("tag", ["IfThenElse", "WhileDoElse"])
def test_trace_never_reaches_else_branch_of_skipped_condition(tag):
    brain = load_tree_brain(f"<{tag}>{RUN_ONCE}<AlwaysSuccess/>{FIRE}</{tag}>")
    trace = brain.compute_trace(np.zeros(4, np.int64), 0, 30)
    assert trace.is_matched.mean(axis=0).tolist() == [1, 1, 0.25, 0.25, 0]
    assert np.isin(trace.results, (SUCCESS, RUNNING)).mean(axis=0).tolist() == [0.25, 0.25, 0.25, 0.25, 0]


@pytest.mark.parametrize(
    "start_tag",
    [
        *("Inverter", "ForceSuccess", "ForceFailure", "RunOnce", 'Cooldown msec="0"', 'Delay delay_msec="0"'),
        *('Repeat num_cycles="2"', 'RetryUntilSuccessful num_attempts="2"', 'Timeout msec="0"', 'Timeout msec="99"'),
        *("Sequence", "SequenceWithMemory", "ReactiveSequence", "Fallback", "ReactiveFallback", "RandomFallback"),
        'Parallel success_count="1"',
    ],
)
def test_node_propagates_skipped_child(start_tag):
    body = f"<{start_tag}>{RUN_ONCE}</{start_tag.split()[0]}>"
    assert format_results(body, 4)[1:] == "---"


def test_random_fallback_start_is_uniform_and_seeded():
    body = f"<RandomFallback><AlwaysSuccess/>{FIRE}</RandomFallback>"
    assert format_results(body, 60, seed=1) == format_results(body, 60, seed=1) != format_results(body, 60, seed=2)
    assert 18 < format_results(body, 60).count("S") < 42


def test_equivalent_tree_and_rules_give_identical_duels():
    rules = arena.Brain.from_rules("-> turnTurretLeft forwardLeftTread", "tankAheadTurret -> fire")
    tree_brain = load_tree_brain(
        f'<Sequence><Do bits="turnTurretLeft forwardLeftTread"/><If bits="tankAheadTurret"/>{FIRE}</Sequence>'
    )
    assert np.array_equal(arena.duel(rules, "hunter", 10).stats, arena.duel(tree_brain, "hunter", 10).stats)


def test_tree_trace_reproduces_recorded_actions():
    replay = arena.battle(["ranger"] * 3, seed=2, record=True).to_replay()
    outputs, results = replay_tree(
        replay.genomes.get_brain(1).genes, replay.get_sensed_statuses(500, 1), replay.frames.poses["heading"][0, 1], 30
    )
    assert np.array_equal(outputs & STATUS_ACTIONS, replay.frames.status[:501, 1] & STATUS_ACTIONS)
    assert np.array_equal(results[-1], replay.trace_genes(500, 1, replay.genomes.get_brain(1)))


def test_library_tree_beats_sentry():
    assert arena.duel("ranger", "sentry", 100).wins > 55


@pytest.mark.parametrize("crossover", ["single-point", "two-point", "uniform", "subtree"])
def test_evolved_trees_respect_max_rules_and_round_trip(crossover):
    settings = TREES.with_changes(crossover=crossover, mutations=6, parsimony=0)
    founders = [load_brain("ranger").remove_gene(1), *(Evolution(settings).generation.population.get_brain(0),)]
    population = Evolution(settings, seed=1, founders=founders).run(30).population
    assert population.headers["gene_count"].max() <= settings.max_rules
    for index in range(population.size):
        brain = population.get_brain(index, "<b> & co")
        save_brain(brain, f"{index}.xml")
        assert (load_brain(f"{index}.xml").format_genes(), load_brain(f"{index}.xml").name) == (
            brain.format_genes(),
            brain.name,
        )
        assert load_brain(f"{index}.xml") == brain


def test_tree_file_declares_custom_nodes_and_ignores_case():
    save_brain(load_brain("ranger"), "ranger.xml")
    text = Path("ranger.xml").read_text()
    assert '<Condition ID="If">' in text.partition("<TreeNodesModel>")[2]
    Path("upper.xml").write_bytes(("\ufeff\n" + text.upper()).replace("\n", "\r\n").encode())
    assert load_brain("upper.xml") == load_brain("ranger")


@pytest.mark.parametrize(
    ("body", "others", "message"),
    [
        ("<Sequense><AlwaysSuccess/></Sequense>", "", "line 2: .*did you mean 'Sequence'"),
        ('<If bits="gunRedy"/>', "", "did you mean 'gunReady'"),
        ('<Do bits="shellOnCourse"/>', "", "cannot set the senses"),
        ('<Sleep msec="-5"/>', "", "give a whole number"),
        ("<Sleep/>", "", "needs msec"),
        (f"<Inverter>{FIRE}{FIRE}</Inverter>", "", "give it exactly one"),
        ('<SubTree ID="rome"/>', "", "did you mean 'roam'"),
        ('<SubTree ID="a"/>', '<BehaviorTree ID="a"><SubTree ID="Main"/></BehaviorTree>', "cycle of lookups"),
        ("<Inverter>" * 9000 + FIRE + "</Inverter>" * 9000, "", "more than 64 deep"),
        (
            '<SubTree ID="0"/>',
            "".join(
                f'<BehaviorTree ID="{n}"><Sequence>' + f'<SubTree ID="{n + 1}"/>' * 9 + "</Sequence></BehaviorTree>"
                for n in range(20)
            )
            + f'<BehaviorTree ID="20">{FIRE}</BehaviorTree>',
            "more than 4,096 nodes",
        ),
        ("<Sequence>", "", "mismatched tag"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_tree_error_has_location_and_remedy(body, others, message):
    with pytest.raises(InputError, match=f"^tree.xml: .*{message}"):
        load_tree_brain(body, others)


def test_doctype_is_rejected():
    Path("bomb.xml").write_text('<!DOCTYPE root [<!ENTITY a SYSTEM "secret.txt">]><root>&a;</root>')
    with pytest.raises(InputError, match="DOCTYPE"):
        load_brain("bomb.xml")


@given(st.lists(st.tuples(st.integers(0, len(nodes.NODE_TYPES)), st.integers(0, 3)), max_size=7))
def test_arbitrary_genes_are_rejected_or_safe_to_tick(rows):
    genes = np.array(
        [(node_type + nodes.DEPTH_STRIDE * depth, 1, 1, 1) for node_type, depth in rows], np.uint32
    ).reshape(-1, 4)
    try:
        brain = TreeBrain("any", genes)
    except InputError as error:
        assert "must" in str(error)
    else:
        assert replay_tree(brain.genes, np.zeros(5), 0, 30)[1][-1, 0] in (*PY_TREES_STATUSES, SKIPPED)


def test_remove_introns_drops_ineffective_branches():
    padded = load_tree_brain(
        f'<ReactiveParallel><Do bits="turnTurretLeft"/><Do bits="memoryB"/>{FIRE}</ReactiveParallel>'
    )
    pruned = remove_introns(padded, build_population_evaluation(Evolution(TREES).generation))
    assert pruned.format_genes() == ["ReactiveParallel", "  Do turnTurretLeft", "  Do fire"]


def test_commands_accept_tree_brains(thinktank, working_directory):
    thinktank.get_json("evolve --out my.run --variant trees --set population=16 --generations 4 --against sentry")
    assert "best.xml" in thinktank.get_error("export my.run --out best.toml")
    thinktank("export my.run --out best.xml --prune")
    thinktank("record best.xml hunter --out fight.replay")
    result = thinktank.get_json("duel best.xml hunter --games 10 --chart duel.png")
    assert (sum(result["margins"]["wins"]), sum(result["margins"]["losses"])) == (result["wins"], result["losses"])
    assert (working_directory / "duel.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("brain", ["rules", "trees"])
def test_fixed_opponent_plays_every_match_and_fitness_rises(brain):
    settings = TREES.with_changes(**FIXED_OPPONENT_OVERRIDES, brain=brain, population=128)
    evolution, spinner = Evolution(settings, seed=1, against=[load_brain("spinner")]), load_brain("spinner")
    fitness = [row.metrics["fitness"] for step in evolution.iter_steps(25) for row in step.statistics]
    assert all(
        recording.record_generation_match(evolution.generation, match_index).genomes.get_brain(1) == spinner
        for match_index in (0, 127)
    )
    assert np.mean(fitness[-5:]) > np.mean(fitness[:2]) + 2
