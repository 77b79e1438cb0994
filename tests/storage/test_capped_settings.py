"""Files of format 2 whose settings that release capped or rounded. The expected values are that release's.

They hold radar_range=800 with a fixed cone, time_limit=4.01, move_cost=0.00101, turn_cost=0.000004, and tanks=12 with
population=16.
"""

from pathlib import Path

from arena import Evolution, load_brain
from arena.evolution import recording
from arena.experiments.interactive_evolution import inject_brain
from arena.storage.replay_file import load_replay
from arena.storage.run_reader import RunReader

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
EXPECTED_CONES = [[60, 338.5137501286538]] * 2
EXPECTED_FINAL_LIFE = [-347650, 360000, 14994000, 14634000, 15354000, 15600000, 25134000, 14748000]


def load_generation():
    return RunReader(STORED_DIRECTORY / "format-2-capped.run").read_generation()


def test_stored_run_plays_and_resumes_as_it_did():
    generation = load_generation()
    replay = recording.record_generation_match(generation)
    assert (replay.cones[0].tolist(), replay.stats["life"].tolist()) == (EXPECTED_CONES, EXPECTED_FINAL_LIFE)
    assert Evolution(resume=generation, threads=1).run(8).checksum == "68d2aef27fda631c"


def test_stored_files_report_the_values_that_were_in_effect():
    replay = load_replay(STORED_DIRECTORY / "format-2-capped.replay")
    assert (replay.cones[0].tolist(), replay.stats["life"].tolist()) == (EXPECTED_CONES, EXPECTED_FINAL_LIFE)
    for settings in replay.settings, load_generation().settings:
        assert (settings.radar_range, settings.time_limit, settings.turn_cost) == (EXPECTED_CONES[0][1], 4, 0)


def test_stored_run_with_a_rounded_tank_count_accepts_other_changes():
    evolution = Evolution(resume=load_generation(), threads=1)
    evolution.change_settings(
        evolution.generation.settings.with_changes(radar_range=800), evolution.generation.game_map
    )
    evolution.begin_phase(inject_brain(evolution.generation, load_brain("hunter")))
    evolution.restart_population()
    assert recording.record_generation_match(evolution.generation).cones[0].tolist() == [[60, 800]] * 2
