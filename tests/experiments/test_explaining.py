"""Explanations of brains whose behavior is known."""

from dataclasses import replace

import numpy as np
import pytest

import arena
import maps
from arena.brains import SCRIPTED_BASELINES, Brain, save_brain
from arena.brains.brain import MatchingOptions
from arena.brains.signals import SIGNAL_NAMES
from arena.experiments.explaining import ablation, explain, tracing
from arena.settings import DEFAULT_SETTINGS

TURRET_RULES = ("-> aimRight", "tankAheadTurret -> fire")
TRACKER_RULES = (
    "-> forward aimRight",
    "wallAhead -> veerRight",
    "tankLeftTurret -> aimLeft",
    "tankAheadTurret -> fire",
)
SENSOR_RULES = (
    *("-> forward aimRight", "heardLeft !heardRight -> veerLeft", "heardRight !heardLeft -> veerRight"),
    *("wallAhead -> spinRight", "leadLeft -> aimLeft", "leadAhead -> fire", "shellOnCourse -> back"),
)
DODGER_RULES = (
    *("-> forward aimRight !memoryA", "wallAhead -> veerRight", "leadLeft -> aimLeft", "leadAhead -> fire"),
    *("shellOnCourse -> back memoryA", "shellNear memoryA -> back memoryA"),
)
OSCILLATING_RULES = (*DODGER_RULES[:4], "shellOnCourse -> back")
REVERSED_RULES = (
    *("-> forward aimRight", "heardLeft -> veerRight", "heardRight -> veerLeft"),
    *("leadRight -> aimLeft", "leadLeft -> aimRight", "leadAhead -> fire"),
)
OVERLAPPING_RULES = (
    *("coin -> back fire", *TRACKER_RULES, "wallLeft -> memoryA", "memoryA !wallLeft -> spinLeft !memoryA"),
    *("wallAhead coin -> veerRight", "fire gunReady -> holdAim", "hitBack -> reverseLeftTread", "lowLife -> memoryB"),
    *("memoryB tankAheadChassis -> halt !turnTurretRight", "tracksLeft -> halt", "tankAheadTurret !coin -> fire"),
)


@pytest.fixture(autouse=True)
def use_few_duels_and_scripted_opponents(monkeypatch):
    monkeypatch.setattr(ablation, "_MAX_GAME_COUNT", 192)
    for module in tracing, ablation:  # the built-in gunner is evolved, so it may change
        monkeypatch.setattr(module, "ROLLOUT_OPPONENTS", (*SCRIPTED_BASELINES, make_brain(*TRACKER_RULES)))


def make_brain(*rules, **matching):
    return replace(Brain.from_rules(*rules), matching=MatchingOptions(**matching))


def get_notes(brain, settings=DEFAULT_SETTINGS):
    return [row.notes_text for row in explain(brain, settings, weighed=False).rules]


@pytest.mark.parametrize(
    ("brain", "expected", "unexpected"),
    [
        ("sentry", ["stands still and sweeps its turret left", "gun towards", "never leaves its spot"], []),
        ("spinner", ["no radar; it spins right", "whenever its gun is loaded", "never leaves"], ["gun towards"]),
        ("rusher", ["turret facing forward", "steers at an enemy", "ahead it spins left"], ["gun towards"]),
        ("patrol", ["turret facing forward", "gun towards", "only when lined up"], ["stands still"]),
        ("hunter", ["straight on and sweeps its turret left", "the target and stands still", "When hit"], ["gunsight"]),
        ("ranger", ["sweeps its turret right", "gun towards", "ahead it spins right", "When hit"], []),
        (
            make_brain(*TURRET_RULES, "tankLeftTurret -> holdAim", "tankRightTurret -> holdAim"),
            ["pauses its gun's sweep"],
            [],
        ),
        (make_brain(), ["stands still", "never fires", "no notice of shells"], ["sweeps"]),
        (make_brain("-> forward"), ["does not feel for walls"], ["never leaves"]),
        (make_brain(*TURRET_RULES), ["sweeps its turret right", "only when lined up"], ["gun towards", "pauses"]),
        (make_brain(*TRACKER_RULES), ["gun towards", "At a wall ahead it veers right"], ["gunsight", "hears"]),
        (
            make_brain(*SENSOR_RULES),
            ["towards the enemy that it hears,", "leads the target", "for it, it backs up"],
            ["away"],
        ),
        (
            make_brain(*REVERSED_RULES),
            ["steers away from the enemy that it hears,", "aims away from"],
            ["towards", "leads"],
        ),
        (make_brain("-> forward", "heardLeft -> spinLeft"), ["towards the enemy that it hears on its left"], ["away"]),
        (make_brain("-> forward", "heardLeft -> veerLeft", "heardRight -> veerLeft"), [], ["hears"]),
        (make_brain("-> aimRight", "tankRightTurret -> aimLeft"), ["swings its gun away"], ["towards"]),
        (make_brain("shellOnCourse -> back", *TRACKER_RULES), ["ignores shells"], ["backs up"]),
        (make_brain("shellNear -> memoryA", *TRACKER_RULES, "memoryA -> back !memoryA"), [], ["ignores shells"]),
        (make_brain(*OSCILLATING_RULES), ["mostly drives straight on", "it backs up, but", "only shakes"], ["ignores"]),
        (make_brain(*DODGER_RULES), ["it backs up."], ["shakes", "ignores"]),
        (
            make_brain("leadLeft heardLeft shellNear -> back", *TRACKER_RULES),
            ["gun towards"],
            ["gunsight", "hears", "a shell"],
        ),
    ],
)
def test_summary_describes_known_behavior(brain, expected, unexpected):
    summary = explain(brain, weighed=False).summary
    assert [phrase for phrase in expected + unexpected if phrase in summary] == expected


def test_disabled_sensor_is_not_mentioned_and_its_rules_are_impossible():
    explanation = explain(
        make_brain(*SENSOR_RULES), DEFAULT_SETTINGS.with_changes(gunsight=False, microphone=False), weighed=False
    )
    assert "never fires" in explanation.summary
    assert "hears" not in explanation.summary
    assert explanation.rules[5].notes_text == "can never fire: this world lacks leadAhead"


@pytest.mark.parametrize("choose", ["all", "first", "specific"])
@pytest.mark.parametrize("actions", ["momentary", "latched"])
def test_trace_matches_engine_actions_and_finds_every_needed_rule(choose, actions):
    brain = make_brain(*OVERLAPPING_RULES, choose=choose, actions=actions)
    rollouts = tracing.collect_rollouts(brain, DEFAULT_SETTINGS, [maps.load()], 0)
    assert np.array_equal(tracing.compute_actions(brain, rollouts.trajectories), rollouts.actions)
    ablated = map(brain.remove_gene, range(len(OVERLAPPING_RULES)))
    changes_actions = [
        (tracing.compute_actions(version, rollouts.trajectories) != rollouts.actions).any() for version in ablated
    ]
    needed = tracing.trace_genes(brain, rollouts).is_needed
    assert needed.tolist() == changes_actions if choose == "all" else needed[changes_actions].all()


def test_tree_converted_from_rules_has_same_trace_as_rules():
    rules, tree = (
        explain(brain, weighed=False) for brain in (make_brain(*SENSOR_RULES), make_brain(*SENSOR_RULES).to_tree())
    )
    assert tree.summary == rules.summary
    for field in "fire_rate", "final_write_rate":
        action_rates = [getattr(row, field) for row in tree.rules[3::3]]
        assert action_rates == pytest.approx([getattr(row, field) for row in rules.rules])
    assert tree.rules[0].final_write_rate == 1


def test_lint_gives_reason_for_each_inactive_rule():
    assert get_notes(
        make_brain(
            "coin -> back",
            "-> forward",
            "turretOffLeft turretOffRight -> fire",
            "fire -> halt",
            "memoryB -> halt",
            "tracksLeft -> halt",
            "hitFront hitBack hitLeft hitRight bumpBack -> halt",
            "coin -> wallAhead",
            "!fire -> aimLeft",
            "coin -> aimLeft",
        )
    ) == [
        "always overruled by rule 2",
        "",
        "can never fire: 'turretOffLeft turretOffRight' is a contradiction",
        "can never fire: fire is a momentary action, so it always reads as off",
        "can never fire: nothing ever sets memoryB",
        "can never fire: this world lacks tracksLeft",
        "dead: never fired",
        "dead: sets no action; wallAhead cannot be set, only sensed; move it before the arrow, or take it out",
        "fire is momentary, so it always reads as off",
        "redundant: every decision was the same without it",
    ]


def test_lint_respects_matching_options():
    rules = "-> fire", "coin -> forward"
    assert get_notes(make_brain(*rules, choose="first")) == ["", "always overruled by rule 1"]
    assert get_notes(make_brain(*rules, choose="specific")) == ["", ""]
    assert get_notes(make_brain("coin -> fire", "fire -> forward", actions="latched")) == ["", ""]
    assert get_notes(make_brain("coin ->", unmatched="random")) == [""]


def test_ablation_reports_fraction_of_wins_lost():
    explanation = explain(make_brain("coin -> back", *TRACKER_RULES))
    overruled, _, _, aiming, firing = explanation.rules
    assert (overruled.ablation, overruled.dead, overruled.final_write_rate) == ((0, 0), True, 0)
    assert overruled.fire_rate == pytest.approx(0.5, abs=0.05)
    assert firing.ablation.win_loss > 0.95
    assert aiming.ablation.win_loss > aiming.ablation.margin > 0


def test_tree_ablation_covers_actions_and_branches_but_not_conditions():
    explanation = explain(make_brain(*TRACKER_RULES).to_tree())
    branch, condition, action = explanation.rules[-3:]
    assert (condition.formatted_metrics[2], condition.as_json()["matters"]) == ("", None)
    assert branch.ablation.win_loss == action.ablation.win_loss > 0.95
    assert "too many" not in explanation.legend[-1]


def test_sole_action_of_branch_is_ablated_with_its_condition():
    tree = make_brain("coin -> forward aimRight fire", "-> forward aimRight fire", choose="first").to_tree()
    assert explain(tree).rules[3].ablation == (0, 0)


def test_legend_warns_when_brain_has_too_few_wins():
    explanation = explain(make_brain("-> forward"))
    assert explanation.rules[0].formatted_metrics == ("100%", "100%", "–")
    assert "too few wins" in explanation.legend[-1]


def test_dead_rule_has_negative_ablation_result_if_its_sensor_costs_life():
    costly_settings = DEFAULT_SETTINGS.with_changes(economy="taxed", gunsight_cost=1)
    assert (
        explain(make_brain("leadLeft leadRight -> halt", *TRACKER_RULES), costly_settings).rules[0].ablation.win_loss
        < 0
    )


def test_largest_brain_runs_duels_only_for_needed_rules():
    explanation = explain(make_brain(*["coin -> back"] * 4092, *TRACKER_RULES))
    assert sum(row.dead for row in explanation.rules) == 4092
    assert explanation.rules[-1].ablation.win_loss > 0.9


def test_explain_command_fits_terminal_width_and_prints_json(thinktank):
    save_brain(make_brain(*OVERLAPPING_RULES, " ".join(SIGNAL_NAMES[9:19]) + " -> halt"), "long.toml")
    assert max(map(len, thinktank("explain long.toml").splitlines())) <= 100
    result = thinktank.get_json("explain ranger --map open")
    assert [row["text"] for row in result["rules"]] == arena.load_brain("ranger").format_genes()
    assert (result["rules"][0]["fires"], result["rules"][0]["matters"], result["maps"]) == (1, 1, ["open"])
    assert "did you mean 'hunter'" in thinktank.get_error("explain huntr")


@pytest.mark.usefixtures("short_clips")
def test_run_is_explained_with_its_own_settings_and_in_its_report(thinktank, working_directory):
    thinktank("evolve --out my.run --generations 2 --set population=16 --variant original")
    assert "under the settings of my.run" in thinktank.get_stderr("explain my.run")
    result = thinktank.get_json("explain my.run")
    thinktank("report my.run --out page.html")
    page = (working_directory / "page.html").read_text(encoding="utf-8")
    assert result["sentences"][0] in page
    assert all(f"<code>{row['text'].replace('>', '&gt;')}</code>" in page for row in result["rules"])
