"""Early stopping at a target win rate, or when the win rate stops rising."""

from functools import partial

import pytest

import arena
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES
from arena.cli.options import CommonOptions, RunOptions
from arena.cli.runs import _describe_stronger_champion, open_run
from arena.evolution.evolution import StopCriteria
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.matches.baselines import WinRate
from arena.viewer.run_model import LiveRun

SMALL_OPTIONS = "--set population=16 --set life=10 --seed 1 --threads 1"


def make_champions(wins):
    """`wins` maps a generation to its wins in 10 games against each scripted baseline and each evolved one."""
    return [
        Champion(
            number,
            None,
            dict.fromkeys(SCRIPTED_BASELINES, WinRate(scripted_wins, 10))
            | dict.fromkeys(EVOLVED_BASELINES, WinRate(evolved_wins, 10)),
        )
        for number, (scripted_wins, evolved_wins) in wins.items()
    ]


@pytest.mark.parametrize(
    ("criteria", "best_generation", "reason", "expected_text"),
    [
        (StopCriteria(0.8), 8, "target", "wins 80%"),
        (StopCriteria(0.8), 12, None, None),  # a champion passed, but the run's best is another
        (StopCriteria(0.81), None, None, None),  # none passed, so the best is not selected
        (StopCriteria(0.3, "masters"), 8, "target", "wins 30%"),
        (StopCriteria(0.3, "masters"), 4, None, None),
        (StopCriteria(patience=8), None, "patience", "generation 8"),  # a tie is no gain
        (StopCriteria(patience=9), None, None, None),
    ],
)
def test_stop_reason_follows_criteria_and_champions(criteria, best_generation, reason, expected_text):
    champions = make_champions({0: (1, 0), 4: (8, 1), 8: (8, 3), 12: (5, 1), 16: (8, 3)})
    stop = criteria.get_stop_reason(champions, lambda: HallOfFame(champions).champions[best_generation].benchmark)
    assert (stop and stop.reason) == reason
    assert not stop or expected_text in stop.text


def test_early_stop_matches_run_of_same_generation_count(thinktank):
    early = thinktank.get_json(f"evolve --out early.run --patience 2 {SMALL_OPTIONS}")
    fixed = thinktank.get_json(f"evolve --out fixed.run --generations {early['generations']} {SMALL_OPTIONS}")
    assert (early["stopped"], fixed["stopped"], early["checksum"]) == ("patience", "generations", fixed["checksum"])
    assert thinktank.get_json("evolve --out fixed.run --resume --patience 2")["generations"] == early["generations"]
    assert "already meets its stop criteria" in thinktank.get_stderr(
        "evolve --out fixed.run --resume --patience 2 --json"
    )
    assert thinktank.get_json("evolve --out fixed.run --resume --target 1 --seconds 0.01")["stopped"] == "seconds"


def test_summary_mentions_champion_significantly_stronger_than_selected_one():
    hall_of_fame = HallOfFame(make_champions({0: (1, 0), 4: (9, 6), 8: (8, 5)}))
    assert "export --generation 4" in _describe_stronger_champion(hall_of_fame, hall_of_fame.champions[0].benchmark)
    assert _describe_stronger_champion(hall_of_fame, hall_of_fame.champions[8].benchmark) == ""  # within sampling error


def test_run_stops_at_target_and_stores_reason():
    evolution = arena.Evolution(arena.Settings(population=8), founders=["hunter"], threads=1)
    assert evolution.run(1, target=0.1).number == 0
    assert evolution.stopped.reason == "target"
    assert evolution.run(1, target=1, target_against="masters").number == 1
    assert evolution.stopped.reason == "generations"


def test_stop_message_names_the_limit_and_its_value(monkeypatch):
    monkeypatch.setattr("arena.evolution.evolution.warm_up_kernels", lambda _: None)  # no generation runs
    evolution = arena.Evolution(arena.Settings(population=8), founders=["hunter"], threads=1)
    evolution.run(generations=0)
    assert evolution.stopped == ("generations", "Stopped at the generation limit: generations=0.")
    evolution.run(seconds=0)
    assert evolution.stopped == ("seconds", "Stopped at the time limit: seconds=0.")


def test_live_run_stops_at_target_and_posts_message(working_directory):
    run_options = RunOptions(start_from=["hunter"])
    common_options = CommonOptions(threads=1, set=["population=8"])
    run = LiveRun(
        working_directory / "my.run",
        partial(open_run, working_directory / "my.run", run_options, common_options),
        3,
        criteria=StopCriteria(0.1),
    )
    run.start_thread()
    assert run.messages.get(timeout=120).startswith("Stopped at the target: the champion wins")
    run.close()
    assert (run.stop_reason.reason, run.latest.number, list(run.win_rates)) == ("target", 0, [0])


@pytest.mark.parametrize(
    "limit", ["--target 80", "--target 0", "--target nan", "--patience 0", "--target-against masters"]
)
def test_invalid_criteria_are_rejected_before_file_is_created(thinktank, working_directory, limit):
    assert limit.split()[0][2:] in thinktank.get_error(f"evolve --out my.run {limit}")
    assert not (working_directory / "my.run").exists()


def test_strongest_is_earliest_benchmarked_champion_with_highest_win_rate():
    unmeasured = Champion(20, None)
    champions = make_champions({16: (8, 3), 8: (8, 3), 4: (8, 1)})
    assert HallOfFame([*champions, unmeasured]).get_strongest().generation == 8
    assert HallOfFame([unmeasured]).get_strongest() is None
