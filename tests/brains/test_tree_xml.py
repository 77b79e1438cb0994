"""Compatibility with BehaviorTree.CPP's node semantics and with the files that its editors save."""

import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from arena import Evolution, load_brain, save_brain
from arena.brains import TreeBrain
from arena.brains.signals import NOTATION
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import FAILURE, replay_tree
from arena.evolution.pruning import list_gene_removals
from maps import InputError
from tests.brains.reference_tree import ReferenceNode
from tests.brains.test_trees import FIRE, SENSED, TREES, load_tree_brain

CONTROLS = ["Sequence", "SequenceWithMemory", "ReactiveSequence", "Fallback", "ReactiveFallback", "Parallel"]
DECORATOR_PARAMETERS = {
    "Inverter": [0],
    "KeepRunningUntilFailure": [0],
    "Timeout": [0, 2],
    "RunOnce": [True, True, False],
}
DECORATOR_PARAMETERS |= {"Repeat": [-1, 2], "RetryUntilSuccessful": [-1, 1, 3]}
EVERY_NODE = """<Parallel success_count="3" failure_count="2" name="all">
  <RunOnce then_skip="false"><Do bits="forward" msec="900"/></RunOnce>
  <IfThenElse><If bits="tankAheadTurret"/><Do bits="fire" name="shoot"/><Do bits="aimRight" name="look"/></IfThenElse>
  <KeepRunningUntilFailure>
    <WhileDoElse><If bits="wallAhead"/><SubTree ID="avoid"/></WhileDoElse></KeepRunningUntilFailure>
  <SequenceWithMemory><RunOnce><Sleep msec="50"/></RunOnce><Timeout msec="0">
    <RetryUntilSuccessful num_attempts="4"><If bits="gunReady"/></RetryUntilSuccessful></Timeout></SequenceWithMemory>
</Parallel>"""


def make_random_shape(rng, depth):
    if not depth or rng.random() < 0.1:
        action = "Do", (1 << rng.randrange(7), rng.randint(1, 3)), []
        return rng.choice([action, ("If", rng.choice(SENSED), []), ("RunOnce", True, [action])])
    tag = rng.choice([*CONTROLS, *DECORATOR_PARAMETERS, "IfThenElse", "WhileDoElse"])
    child_count = 1 if tag in DECORATOR_PARAMETERS else rng.randint(1 if tag in CONTROLS else 2, 3)
    parameter = (
        rng.choice(DECORATOR_PARAMETERS[tag])
        if tag in DECORATOR_PARAMETERS
        else rng.choices([-1, *range(1, child_count + 1)], k=2)
    )
    return tag, parameter, [make_random_shape(rng, depth - 1) for _ in range(child_count)]


def format_xml(tag, parameter, children):
    ports = {
        "If": lambda: f'bits="{NOTATION.format_bits(parameter, parameter)}"',
        "Do": lambda: f'bits="{NOTATION.format_bits(parameter[0], parameter[0])}" msec="{33 * parameter[1]}"',
        "Parallel": lambda: f'success_count="{parameter[0]}" failure_count="{parameter[1]}"',
        "Timeout": lambda: f'msec="{33 * parameter}"',
        "Repeat": lambda: f'num_cycles="{parameter}"',
        "RetryUntilSuccessful": lambda: f'num_attempts="{parameter}"',
        "RunOnce": lambda: f'then_skip="{parameter}"',
    }
    return f"<{tag} {ports.get(tag, str)()}>{''.join(format_xml(*child) for child in children)}</{tag}>"


def test_standard_nodes_match_reference():
    rng = random.Random(1)
    for _ in range(400):
        shape, statuses = make_random_shape(rng, rng.randint(2, 4)), [rng.randrange(16) * SENSED[0] for _ in range(16)]
        genes, reference = load_tree_brain(format_xml(*shape)).genes, ReferenceNode(*shape)
        for age, status in enumerate(statuses):
            expected = reference.tick_node(blackboard := {"sensed": status, "status": status})
            outputs, results = replay_tree(genes, statuses[: age + 1], 0, 30)
            assert (outputs[-1], results[-1, 0]) == (blackboard["status"], expected), (age, format_xml(*shape))


def write_tree_file(name, content, root=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f'<root BTCPP_format="4" {root}>\n{content}</root>')
    return name


def format_tree(name, body=FIRE):
    return f'<BehaviorTree ID="{name}">{body}</BehaviorTree>'


def save_and_parse(brain):
    save_brain(brain, "saved.xml", overwrite=True)
    return ElementTree.parse("saved.xml").getroot()


def test_editor_metadata_is_ignored():
    body = '<Parallel success_count="" _skipIf=""><Do bits="fire" msec="" name="" _description="Bang"/></Parallel>'
    content = (
        f'<BehaviorTree ID="Tank" _description="Mine">{body}</BehaviorTree>{format_tree("New", "")}<TreeNodesModel/>'
    )
    assert load_brain(write_tree_file("a.xml", content, 'BTCPP_version="4.10"')) == load_tree_brain(
        f"<Parallel>{FIRE}</Parallel>"
    )


def test_radar_and_name_survive_loss_of_root_attributes():
    old = load_brain(
        write_tree_file(
            "a.xml", format_tree("Tank"), 'name="owl" turret_field="90" turret_range="700" radar_capped="false"'
        )
    )
    root = save_and_parse(old)
    root.attrib.clear()
    Path("edited.xml").write_bytes(ElementTree.tostring(root))
    new = load_brain("edited.xml")
    assert (new, new.name, new.radar, new.radar.turret.range) == (old, "owl", old.radar, 700)
    assert len(root.findall("TreeNodesModel/Decorator[@ID='Radar']/input_port")) == 5


@pytest.mark.parametrize(
    ("content", "main", "warns"),
    [
        (format_tree("Part") + format_tree("Tank", '<SubTree ID="part"/>'), "Tank", False),
        (format_tree("Spare") + format_tree("Main"), "Main", False),
        (format_tree("Spare") + format_tree("MainTree"), "MainTree", False),
        (format_tree("Spare") + format_tree("Tank", f"<Radar>{FIRE}</Radar>"), "Tank", False),
        (format_tree("One") + format_tree("Two"), "One", True),
    ],
)
def test_main_tree_is_inferred_when_not_specified(content, main, warns, caplog):
    assert (load_brain(write_tree_file("a.xml", content)).tree_id, "no main tree" in caplog.text) == (main, warns)


def test_labels_and_ids_survive_saving_and_gene_removal():
    references = '<SubTree ID="ShootOnSight" name="first"/><SubTree ID="ShootOnSound"/><SubTree ID="shootonsight"/>'
    content = format_tree("Tank", f'<Sequence name="é &amp; co" _description="Why">{references}</Sequence>')
    brain = load_brain(
        write_tree_file(
            "a.xml", content + format_tree("ShootOnSight") + format_tree("ShootOnSound", '<If bits="" name="x"/>')
        )
    )
    root = save_and_parse(brain.with_name("other"))
    assert [element.get("ID") for element in root.findall("BehaviorTree")] == ["Tank", "ShootOnSight", "ShootOnSound"]
    assert root.find(".//Sequence").attrib == {"name": "é & co", "_description": "Why"}
    assert (load_brain("saved.xml"), load_brain("saved.xml").node_labels) == (brain, brain.node_labels)
    root = save_and_parse(brain.remove_gene(1))
    assert [element.attrib for element in root.iter("SubTree")] == [{"ID": "ShootOnSound"}, {"ID": "ShootOnSight"}]
    assert root.find(".//If").get("name") == "x"


def test_include_path_is_relative_to_including_file():
    write_tree_file(
        "bot/parts/gun.xml",
        '<include path="../both.xml"/>' + format_tree("Gun", '<SubTree ID="Both"/>') + format_tree("Main"),
    )
    write_tree_file("bot/both.xml", format_tree("Both", '<Radar turret_range="99"><Sleep msec="5"/></Radar>'))
    includes = r'<include path="parts\gun.xml"/><include path="./both.xml"/>'
    brain = load_brain(write_tree_file("bot/a.xml", includes + format_tree("Main", '<SubTree ID="Gun"/>')))
    assert [line.strip() for line in brain.format_genes()] == ["SubTree gun", "SubTree both", "Sleep 5 ms"]
    assert brain.radar == load_tree_brain(FIRE).radar


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("../outside.xml", "is outside the directory"),
        ("{working_directory}/outside.xml", "is outside the directory"),
        ("link.xml", "is outside the directory"),
        ("up/outside.xml", "is outside the directory"),
        ("loop.xml", "is not a file"),
        ("absent.xml", "is not a file"),
        (".", "is not a file"),
        ("x" * 300, "is not a file"),
        ("a.xml", "cycle of includes"),
        ("back.xml", "cycle of includes"),
        ("0.xml", "exceeds 64 files"),
        ("large.xml", "4,000,000 bytes"),
        ('a.xml" ros_pkg="tanks', "a path and nothing else"),
    ],
    ids=lambda text: text[:20],
)
def test_include_outside_directory_or_limits_is_rejected(path, message, working_directory):
    write_tree_file("outside.xml", format_tree("Secret"))
    write_tree_file("bot/back.xml", '<include path="a.xml"/>')
    write_tree_file("bot/large.xml", " " * 3_999_950)
    for index in range(70):
        write_tree_file(f"bot/{index}.xml", f'<include path="{index + 1}.xml"/>')
    for link, target in {"link.xml": "../outside.xml", "up": "..", "loop.xml": "loop.xml"}.items():
        Path("bot", link).symlink_to(target)
    with pytest.raises(InputError, match=rf"^bot/\w+.xml: line 2: <include> .*{message}"):
        load_brain(
            write_tree_file(
                "bot/a.xml",
                f'<include path="{path.format(working_directory=working_directory)}"/>{format_tree("Main")}',
            )
        )


@pytest.mark.parametrize(
    ("body", "root", "message"),
    [
        ('<Sleep msec=""/>', "", "needs msec"),
        ('<Do bits="fire" _skipIf="a==1"/>', "", "has a script"),
        (f"<IfThenElse>{FIRE}</IfThenElse>", "", "a condition and one or two branches"),
        (f'<RunOnce then_skip="maybe">{FIRE}</RunOnce>', "", "true or false"),
        (f"<Inverter><Radar>{FIRE}</Radar></Inverter>", "", "top of the main tree"),
        (f'<Radar turret_feild="9">{FIRE}</Radar>', "", "did you mean 'turret_field'"),
        (f"<Radar>{FIRE}</Radar>", 'turret_field="9"', "move it there"),
        ("", "", "give it exactly one"),
    ],
)
def test_unsupported_construct_is_rejected(body, root, message):
    with pytest.raises(InputError, match=f"^a.xml: line .*{re.escape(message)}"):
        load_brain(write_tree_file("a.xml", format_tree("Main", body), root))


def test_stored_parallel_and_timeout_genes_keep_semantics_and_round_trip():
    fire, stride = NOTATION.parse_bits("fire"), nodes.DEPTH_STRIDE
    stored = TreeBrain(
        "old", [(12, 0, 1, 0), (17 + stride, 0, 0, 0), (4 + 2 * stride, 0, 0, 0), (1 + stride, 0, *fire)]
    )
    outputs, results = replay_tree(stored.genes, [0], 0, 30)
    assert (outputs[0], results[0, 1]) == (fire[0], FAILURE)
    assert save_and_parse(stored).find(".//ThoroughParallel/Timeout").get("msec") == "1"
    assert load_brain("saved.xml") == stored


def test_offspring_of_standard_nodes_round_trip():
    settings = TREES.with_changes(crossover="uniform", mutations=3, max_rules=48)
    offspring = Evolution(settings, seed=1, founders=[load_tree_brain(EVERY_NODE)]).run(3).population.to_brains()
    assert any("Else" in "".join(brain.format_genes()) for brain in offspring)
    for brain in offspring:
        save_and_parse(brain)
        assert load_brain("saved.xml") == brain


def test_gene_removal_keeps_conditionals_valid():
    brain = load_tree_brain(EVERY_NODE)
    assert [line.strip() for line in brain.remove_gene(5).format_genes()[5:7]] == ["AlwaysSuccess", "Do aimRight"]
    for pruned in list_gene_removals(brain.remove_gene(1)):
        save_and_parse(pruned)
        assert load_brain("saved.xml") == pruned


def test_explain_reports_standard_nodes(thinktank):
    load_tree_brain(EVERY_NODE)
    rows = thinktank.get_json("explain tree.xml")["rules"]
    once = next(row for row in rows if row["text"].strip() == "RunOnce")
    assert 0 < once["fires"] < 0.05
