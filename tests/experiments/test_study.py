"""Sweeps, estimates and the `study` command."""

import csv
import weakref
from concurrent.futures import Executor, Future

import pytest
from scipy.stats import ttest_rel

import maps
from arena.experiments.study import Estimate, StudyArm, get_corner_assignments, locate_presets, parse_sweeps, run_study
from arena.reports.study_report import describe_missing_values
from arena.settings import Settings, resolve_settings, variant

FAST_OPTIONS = "--generations 1 --threads 1 --set population=8 --set time_limit=3"


def parse_energy_sweeps(*options):
    return parse_sweeps(options, lambda assignments: resolve_settings("energy", assignments=assignments))


def test_difference_is_paired_over_seeds_defined_in_both_arms():
    def make_arm(*values):
        return StudyArm({seed: {"blind": value} for seed, value in enumerate(values)}, None)

    mean, margin = make_arm(1, 5, None, 4).estimate_difference(make_arm(2, 9, 3, 4.5), "blind")
    assert (mean - margin, mean + margin) == pytest.approx(ttest_rel([1, 5, 4], [2, 9, 4.5]).confidence_interval())
    assert Estimate(-0.1, 0.3).format_difference(".0%") == "-10% (-40% to +20%)"


def test_presets_are_interpolated_on_axes_and_omitted_when_inactive_or_out_of_range():
    markers = locate_presets(*parse_energy_sweeps("move_cost=5,0,1", "shot_cost=0,5"))
    assert markers[1.5, 1] == ["energy"]
    assert sorted(name for names in markers.values() for name in names) == ["ecology", "energy"]
    assert locate_presets(*parse_energy_sweeps("move_cost=10,20", "shot_cost=0,5")) == {}


def test_keywords_keep_given_order_and_corners_start_at_top_row():
    x_sweep, y_sweep = parse_energy_sweeps("radar_limit=charged,CAPPED", "move_cost=3,0")
    assert x_sweep.find_position(variant("energy")) == 1
    assert get_corner_assignments(x_sweep, y_sweep)[0] == [
        ("radar_limit=charged", "move_cost=3"),
        ("radar_limit=CAPPED", "move_cost=3"),
    ]
    assert get_corner_assignments(*parse_energy_sweeps("life=5", "alarm=true,false")) == [
        [("life=5", "alarm=false")],
        [("life=5", "alarm=true")],
    ]


def test_two_sweeps_run_every_pair_and_write_each_seed(thinktank, working_directory):
    sweeps = "--sweep radar=both,none --sweep move_cost=0,3 --baseline move_cost=3,radar=none"
    result = thinktank.get_json(f"study energy {sweeps} --measures moving,pool --seeds 2 --seed 7 {FAST_OPTIONS}")
    rows = list(csv.DictReader((working_directory / "study.csv").read_text().splitlines()))
    names = [f"energy radar={radar} move_cost={cost}" for radar in ("both", "none") for cost in (0, 3)]
    assert [row["variant"] for row in rows] == names
    assert list(rows[0])[:3] + list(rows[0])[21:23] == ["variant", "moving", "moving_ci95", "masters", "masters_ci95"]
    assert [float(row["pool_seed8"]) for row in rows] == [result["trials"][name][1]["pool"] for name in names]
    first = result["differences"][0]
    means = result["means"]
    assert (first["variant"], first["baseline"]) == (names[0], names[3])
    assert first["pool"] == pytest.approx(means[0]["pool"] - means[3]["pool"])
    assert (working_directory / "study.png").read_bytes().startswith(b"\x89PNG")


def test_league_settings_can_be_swept(thinktank):
    options = "--generations 2 --seeds 1 --threads 1 --set population=24 --set time_limit=3"
    trials = thinktank.get_json(f"study showman {options} --sweep race_games=1,3 --sweep screening=true,false")[
        "trials"
    ]
    assert list(trials) == [f"showman race_games={n} screening={flag}" for n in (1, 3) for flag in ("true", "false")]
    assert len({trial["moving"] for (trial,) in trials.values()}) == 4


def test_energy_and_sensor_metrics_are_printed_only_with_costs_or_on_request(thinktank):
    def find_printed_labels(options):
        text = thinktank(f"study {options} --seeds 1 {FAST_OPTIONS}")
        return [label for label in ("Moving", "Free energy", "Carries gunsight", "paired by seed") if label in text]

    assert find_printed_labels("survival") == ["Moving"]
    assert find_printed_labels("ecology") == ["Moving", "Free energy", "Carries gunsight"]
    assert find_printed_labels("--sweep life=1,2 --measures pool") == ["Free energy", "paired by seed"]


def test_study_releases_finished_trials_and_records_only_requested_arms():
    future_refs = []
    live_counts = []

    class ImmediateExecutor(Executor):
        def submit(self, task, *arguments):
            future = Future()
            future.set_result(task(*arguments))
            future_refs.append(weakref.ref(future))
            return future

    arms = dict.fromkeys("abc", Settings(population=8, time_limit=1))
    results = run_study(
        arms,
        maps.load(),
        [0],
        1,
        ImmediateExecutor(),
        ["b"],
        lambda: live_counts.append(sum(ref() is not None for ref in future_refs)),
    )
    assert live_counts == [2, 1, 0]
    assert [name for name, arm in results.items() if arm.replay] == ["b"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--sweep life=1,2 --sweep tanks=2,4 --sweep radar=both", "at most 2 sweeps, got 3"),
        ("--sweep hit_debit=1,2 --sweep Hit-Debit=3", "swept twice"),
        ("--sweep life=1,2,1.0", "life=1.0: duplicate value for life"),
        ("--sweep life=1,,2", "got an empty value"),
        ("--sweep life", "got no values"),
        ("--sweep lief=1", "unknown setting 'lief'"),
        ("--measures moving,speed", "no measure 'speed'; use any of moving"),
        ("--sweep life=1,2 --baseline life=3", "use one of life=1, life=2"),
        ("energy ecology --sweep life=1,2 --sweep tanks=2,4", "one variant"),
    ],
)
def test_invalid_study_options_are_rejected(thinktank, options, expected_message):
    assert expected_message in thinktank.get_error(f"study {options}")


def test_seeds_with_undefined_metric_are_reported():
    blind = {"a": (None, 0.1, 0.2), "b": (0.1, None, 0.2), "c": (0.1, 0.2, 0.3)}
    arms = {
        name: StudyArm({seed: {"blind": value} for seed, value in enumerate(row)}, None) for name, row in blind.items()
    }
    assert describe_missing_values(arms, ["blind"])[0].endswith("leaves 2 of 3 for a; 2 of 3 for b.")
    assert describe_missing_values(arms, ["blind"], "a")[0].endswith("leaves 1 of 3 for b; 2 of 3 for c.")
    assert describe_missing_values({"c": arms["c"]}, ["blind"]) == []
