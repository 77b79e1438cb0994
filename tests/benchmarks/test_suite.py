"""Benchmark results under a fake clock, which each implementation advances by a fixed cost per unit of work."""

import json
import time
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest

import maps
from arena import Walls, load_brain
from arena.benchmarks import baselines, commands, engine, matching, report, suite, timing
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable
from arena.settings import VARIANTS, Settings, resolve_settings
from classifier import RuleSet

SECOND = 10**9  # in ns; costs this large keep the number of timed calls at its minimum
UNIT_COSTS = {
    PRODUCT_COLUMN: 2,
    "Numba scan": 3,
    "NumPy": 5,
    "Python": 7,
    "xcsf": 11,
    "Brute force": 13,
    "Numba blocks": 17,
}
SINGLE_STATUS_COLUMNS = [PRODUCT_COLUMN, "Numba scan", "NumPy", "Python"]
FIRST_MATCH_COLUMNS = [*SINGLE_STATUS_COLUMNS, "Numba blocks"]
MATCH_SET_COLUMNS = [PRODUCT_COLUMN, "Numba blocks", "NumPy", "Python", "xcsf"]


class Clock:
    def __init__(self, monkeypatch):
        self.now = 0
        self._busy = False
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(time, "perf_counter_ns", lambda: self.now)

    def wrap_with_cost(self, function, implementation, count_units):
        """Wrap `function` to advance the clock by `count_units(result, *arguments)` costs; nested calls are free."""

        def call_with_cost(*arguments, **options):
            was_busy, self._busy = self._busy, True
            result = function(*arguments, **options)
            self._busy = was_busy
            self.now += 0 if was_busy else UNIT_COSTS[implementation] * SECOND * int(count_units(result, *arguments))
            return result

        return call_with_cost

    def patch_with_cost(self, owner, name, implementation, count_units):
        self._monkeypatch.setattr(owner, name, self.wrap_with_cost(getattr(owner, name), implementation, count_units))


def make_length_counter(position):
    return lambda _, *arguments: len(arguments[position]) if hasattr(arguments[position], "__len__") else 1


def make_fake_predictor(masks, values, statuses):
    matched = [np.flatnonzero((status & masks) == values) for status in statuses]
    means = np.array([rules.mean() if len(rules) else -1 for rules in matched])
    return lambda: means


@pytest.fixture
def small_workload(monkeypatch):
    """Use small batches, short matches and no chart, for speed."""
    for name, value in {"_COMPILED_COMPARISONS": 2**15, "_PYTHON_COMPARISONS": 2**11, "_SINGLE_CALL_COUNT": 8}.items():
        monkeypatch.setattr(matching, name, value)
    for module in engine, suite:
        monkeypatch.setattr(module, "Settings", partial(Settings, time_limit=1))
    monkeypatch.setattr(engine, "resolve_settings", lambda name: resolve_settings(name).with_changes(time_limit=1))
    monkeypatch.setattr(report, "plot_timings", lambda tables: b"chart")


@pytest.fixture
def clock(monkeypatch, small_workload):
    clock = Clock(monkeypatch)
    for owner, name, implementation, position in [
        (matching, "_evaluate_genomes", PRODUCT_COLUMN, 3),
        (RuleSet, "first_match", PRODUCT_COLUMN, 1),
        (RuleSet, "match_sets", PRODUCT_COLUMN, 1),
        (RuleSet, "apply", PRODUCT_COLUMN, 1),
        (Walls, "first_hit", PRODUCT_COLUMN, 1),
        (baselines, "apply_rules_numba", "Numba scan", 3),
        (baselines, "match_first_numba", "Numba scan", 2),
        (baselines, "match_first_numba_blocks", "Numba blocks", 2),
        (baselines, "match_sets_numba", "Numba blocks", 2),
        (baselines, "match_first_numpy", "NumPy", 2),
        (baselines, "match_sets_numpy", "NumPy", 2),
        (baselines, "apply_rules_python", "Python", 1),
        (baselines, "match_first_python", "Python", 1),
        (baselines, "match_sets_python", "Python", 1),
        (baselines, "raycast_brute_force", "Brute force", 1),
    ]:
        clock.patch_with_cost(owner, name, implementation, make_length_counter(position))
    for name, implementation in (
        ("match_single_numba", "Numba scan"),
        ("match_single_numpy", "NumPy"),
        ("match_single_python", "Python"),
    ):
        clock.patch_with_cost(baselines, name, implementation, lambda *_: 1)
    clock.patch_with_cost(RuleSet, "__init__", PRODUCT_COLUMN, lambda *_: 1)
    clock.patch_with_cost(engine, "run_matches", PRODUCT_COLUMN, lambda stats, *_: stats["ticks"].sum())
    for name in "battle", "duel":
        clock.patch_with_cost(engine, name, PRODUCT_COLUMN, lambda result, *_: result.stats["ticks"].sum())
    clock.patch_with_cost(engine, "advance_to_generation", PRODUCT_COLUMN, lambda advance, *_: advance.tank_ticks)
    monkeypatch.setattr(
        baselines,
        "build_xcsf_predictor",
        lambda *arguments: clock.wrap_with_cost(make_fake_predictor(*arguments), "xcsf", len),
    )
    return clock


def make_expected_table(title, across, unit, rows, implementations=(PRODUCT_COLUMN,)):
    costs = {name: UNIT_COSTS[name] * SECOND / {"ns": 1, "µs": 1000}[unit.split()[0]] for name in implementations}
    rows = {str(row): costs for row in rows}
    return {"title": title, "across": across, "unit": unit, "rows": rows, "compared": len(implementations) > 1}


def generate_quick_tables(sizes, walls):
    """Yield the expected tables of --quick for hunter, which has 16 rules."""
    tick = "ns a tank-tick"
    yield make_expected_table(
        "Deciding, as tanks do it", "rules", "ns a decision", [16], [PRODUCT_COLUMN, "Numba scan", "Python"]
    )
    for kind in "general", "specific":
        yield make_expected_table(
            f"First match in a batch, {kind} rules", "rules", "ns a status", sizes, FIRST_MATCH_COLUMNS
        )
        yield make_expected_table(
            f"Match sets in a batch, {kind} rules", "rules", "ns a status", sizes, MATCH_SET_COLUMNS
        )
        yield make_expected_table(
            f"First match of one status, {kind} rules", "rules", "ns a call", sizes, SINGLE_STATUS_COLUMNS
        )
    yield make_expected_table("Building the index", "rules", "µs", sizes)
    yield make_expected_table(
        "Rays of 300 units against walls", "walls", "ns a ray", walls, [PRODUCT_COLUMN, "Brute force"]
    )
    yield make_expected_table("The engine by interface", "call", tick, ["many rounds", "arena.battle", "arena.duel"])
    yield make_expected_table("The engine by walls", "walls", tick, walls)
    yield make_expected_table("The engine by tanks, at equal density", "tanks", tick, [8, 32, 256])
    yield make_expected_table("The engine by rules in a brain", "rules", tick, [32, 256, 2048])


def test_quick_suite_reports_unit_cost_of_each_implementation(clock, thinktank, working_directory):
    result = thinktank.get_json("bench --quick --brain hunter --map maze")
    assert result["tables"] == list(generate_quick_tables([8, 64, 512], [len(maps.load("maze").segments), 304]))
    assert (result["map"], json.loads((working_directory / "bench.json").read_text())) == ("maze", result)
    assert (working_directory / "bench.png").read_bytes() == b"chart"


@pytest.mark.parametrize("suite_size", ["default", "slow"])
def test_larger_suites_add_maps_evolution_and_subprocesses(clock, monkeypatch, suite_size):
    def make_fake_table(title, value):
        return TimingTable(title, "", "", {engine.EIGHT_AGENTS_ROW: {PRODUCT_COLUMN: value}})

    monkeypatch.setattr(matching, "RULE_COUNTS", (512,))
    monkeypatch.setattr(suite, "_WALL_COUNTS", (15, 20))
    monkeypatch.setattr(suite, "_WARMUP_GENOME_COUNT", 1)
    monkeypatch.setattr(engine, "measure_evolution_ns", partial(engine.measure_evolution_ns, genome_count=1))
    monkeypatch.setattr(engine, "benchmark_environments", lambda *_: make_fake_table("environments", 42))
    monkeypatch.setattr(
        commands,
        "benchmark_single_thread",
        lambda working_directory, game_map, cost: make_fake_table("one thread", cost),
    )
    monkeypatch.setattr(
        commands, "benchmark_commands", lambda working_directory, slow: make_fake_table("commands", slow)
    )
    monkeypatch.setattr(commands, "benchmark_window", lambda working_directory, slow: [make_fake_table("window", slow)])
    monkeypatch.setattr(suite, "has_display", lambda: suite_size == "slow")
    tables = list(suite.run_benchmarks(load_brain("hunter"), maps.load("open"), 3, suite_size, None))
    slow = suite_size == "slow"
    others = [("environments", 42), ("one thread", 42), ("commands", slow)]
    if slow:
        others.append(("window", True))
    assert json.loads(json.dumps([asdict(timings) for timings in tables])) == [
        *generate_quick_tables([512], [4, 19, 24]),
        make_expected_table("Evolution by threads", "threads", "ns a tank-tick", [1, 2, 3]),
        make_expected_table("Evolution by population", "population", "ns a tank-tick", [256, 2560]),
        *([make_expected_table("Evolution by variant", "variant", "ns a tank-tick", VARIANTS)] if slow else []),
        *(asdict(make_fake_table(*other)) for other in others),
    ]
    assert ("the window" in suite.find_skipped_benchmarks(suite_size)) != slow


def test_user_rules_produce_matching_tables_and_summary(clock, thinktank, working_directory):
    (working_directory / "pet.txt").write_text("hungry !tired -> eat\ntired -> sleep\n")
    (working_directory / "days.txt").write_text("hungry\n0\n0\n0\n")
    result = thinktank.get_json("bench --rules pet.txt --statuses days.txt")
    assert result["tables"] == [
        make_expected_table("First match in a batch, your rules", "rules", "ns a status", [2], FIRST_MATCH_COLUMNS),
        make_expected_table("Match sets in a batch, your rules", "rules", "ns a status", [2], MATCH_SET_COLUMNS),
        make_expected_table("First match of one status, your rules", "rules", "ns a call", [2], SINGLE_STATUS_COLUMNS),
        make_expected_table(
            "Firing every match in a batch, your rules",
            "rules",
            "ns a status",
            [2],
            [PRODUCT_COLUMN, "Numba scan", "Python"],
        ),
        make_expected_table("Building the index", "rules", "µs", [2]),
    ]
    assert (result["rules"]["share_matched"], result["rules"]["statuses_given"]) == (0.25, 4)
    assert result["rules"]["apply"] == {
        "statuses_per_second": 0.5,
        "times_as_fast_as": {"Numba scan": 1.5, "Python": 3.5},
    }
    stdout = thinktank("bench --rules pet.txt")
    assert stdout.startswith("First match in a batch: 0.50 statuses a second; 1.50× as fast as Numba scan, ")
    assert "2 rules from pet.txt on one thread, with 16,384 random statuses" in stdout


def test_plot_timings_accepts_every_table_shape():
    shapes = (
        {1: {PRODUCT_COLUMN: 1.0, "NumPy": 2.0}, 8: {PRODUCT_COLUMN: 3.0}},
        {8: {PRODUCT_COLUMN: 1.0}},
        {"a": {PRODUCT_COLUMN: 1.0, "b": 2.0}, "c": {PRODUCT_COLUMN: 1}},
    )
    assert report.plot_timings([TimingTable("title", "across", "ns", rows) for rows in shapes]).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("milliseconds", "expected_ms", "unused"),
    [([9000, 50, 30, 1], 30, 1), ([9000, 15, 12, 9, 14, 1], 9, 1)],
    ids=["three calls at least", "at least 40 ms after the first call"],
)
def test_measure_min_ns_returns_fastest_call(monkeypatch, milliseconds, expected_ms, unused):
    clock = Clock(monkeypatch)
    durations = iter(milliseconds)

    def advance_clock():
        clock.now += next(durations) * 10**6

    assert (timing.measure_min_ns(advance_clock), list(durations)) == (expected_ms * 10**6, [unused])


def corrupt_result(function):
    """Wrap `function` to corrupt one result, whether it is returned or written to the last argument."""

    def call_corrupted(*arguments):
        result = function(*arguments)
        if isinstance(result, int):
            return result + 1
        outputs = arguments[-1] if result is None else result
        outputs[-1] = outputs[-1] == 0
        return result

    return call_corrupted


BENCHMARKS = {
    "deciding": lambda: matching.benchmark_decisions([load_brain("hunter")] * 2, maps.load()),
    "matching": lambda: list(matching.benchmark_random_rules([512])),
    "own": lambda: list(matching.benchmark_user_rules(matching.load_user_rules("hunter"))),
    "rays": lambda: engine.benchmark_raycasts([maps.load()]),
}


@pytest.mark.parametrize(
    ("benchmark", "function_name", "implementation"),
    [
        ("deciding", "apply_rules_numba", "Numba scan"),
        ("deciding", "apply_rules_python", "Python"),
        ("matching", "match_first_numba", "Numba scan"),
        ("matching", "match_first_numpy", "NumPy"),
        ("matching", "match_first_python", "Python"),
        ("matching", "match_first_numba_blocks", "Numba blocks"),
        ("matching", "match_sets_numba", "Numba blocks"),
        ("matching", "match_sets_numpy", "NumPy"),
        ("matching", "match_sets_python", "Python"),
        ("matching", "match_single_numba", "Numba scan"),
        ("matching", "match_single_numpy", "NumPy"),
        ("matching", "match_single_python", "Python"),
        ("own", "apply_rules_numba", "Numba scan"),
        ("own", "apply_rules_python", "Python"),
        ("rays", "raycast_brute_force", "brute force"),
    ],
)
def test_baseline_with_one_wrong_result_is_rejected(clock, monkeypatch, benchmark, function_name, implementation):
    monkeypatch.setattr(baselines, function_name, corrupt_result(getattr(baselines, function_name)))
    with pytest.raises(RuntimeError, match=f"{implementation} returned different results"):
        BENCHMARKS[benchmark]()


@pytest.mark.parametrize("count", [1, 33, 2100])
def test_baselines_agree_on_partial_rule_blocks(clock, count):
    rules = matching.UserRules("", matching.generate_rules(np.random.default_rng(0), count, specific=False), ())
    assert [list(timings.rows) for timings in matching.benchmark_user_rules(rules)] == [[count]] * 5


def test_wrong_xcsf_result_is_rejected(clock, monkeypatch):
    monkeypatch.setattr(
        baselines, "build_xcsf_predictor", lambda *arguments: corrupt_result(make_fake_predictor(*arguments))
    )
    with pytest.raises(RuntimeError, match="xcsf returned different results"):
        BENCHMARKS["matching"]()


def test_baseline_with_truncated_result_is_rejected(clock, monkeypatch):
    original = baselines.match_first_python
    monkeypatch.setattr(baselines, "match_first_python", lambda rules, statuses: original(rules, statuses[:1]))
    with pytest.raises(RuntimeError, match="Python returned different results"):
        BENCHMARKS["matching"]()
