"""Files of format 1 load completely, and the settings of version 0.1 reproduce its populations."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from arena import Evolution, load_brain
from arena.adaptation.ladder import OpponentState
from arena.settings import Settings, resolve_settings
from arena.settings.variants import INSTANT_MOTORS, PAY_PER_USE_SENSORS
from arena.storage.replay_file import load_replay
from arena.storage.run_reader import RunReader
from arena.support.file_io import VersionedFormat

STORED = Path(__file__).parents[1] / "stored"
VERSION_0_1_PRESETS = {  # the presets that differed in version 0.1
    "survival": {"mutation_rate": 1, "mutations": 3, **INSTANT_MOTORS},
}
CHECKSUMS = {  # recorded with version 0.1
    "survival": "182987ab906dffea",
    "original": "569a5d05cfbab4c5",
    "energy": "6881a48d6c6db9ad",
    "hit-ratio": "885b4601e9011d20",
    "hit-rating": "2a565a5fe0c990a2",
    "second-attempt": "32f16d45db6c6ddc",
}


@pytest.mark.parametrize("variant", CHECKSUMS)
def test_version_0_1_settings_reproduce_pinned_checksum(variant):
    settings = Settings(**VERSION_0_1_PRESETS[variant]) if variant in VERSION_0_1_PRESETS else resolve_settings(variant)
    small = settings.with_changes(
        population=min(settings.population, 24), vocabulary="bits", **dict.fromkeys(PAY_PER_USE_SENSORS, False)
    )
    assert Evolution(small, seed=5).run(21).checksum == CHECKSUMS[variant]


def test_run_loads_and_resumes(thinktank):
    run = RunReader(Path(shutil.copy(STORED / "format-1.run", "old.run")))
    assert (run.list_stored_generations(), len(run.read_statistics()), len(run.evaluate_champions())) == (
        [0, 1, 2],
        2,
        3,
    )
    assert (run.read_generation().checksum, run.read_generation().fixed_opponents.get_brain(0)) == (
        "b0db5ed371eb70b4",
        load_brain("ranger"),
    )
    assert thinktank.get_json("evolve --out old.run --resume --generations 3")["generations"] == 3


def test_run_is_unmodified_until_resumed_and_supports_undo(thinktank):
    path = Path(shutil.copy(STORED / "format-1-eras.run", "old.run"))
    before = RunReader(path)
    thinktank("export old.run --out best.toml")
    assert path.read_bytes() == (STORED / "format-1-eras.run").read_bytes()
    thinktank.get_json("evolve --out old.run --resume --undo --generations 15")
    after = RunReader(path)
    assert [(phase.start_generation, phase.settings.has_sensor("alarm")) for phase in after.read_phases()] == [
        (0, False),
        (9, True),
        (15, False),
    ]
    assert [after.read_generation(number).checksum for number in before.list_stored_generations()] == [
        before.read_generation(number).checksum for number in before.list_stored_generations()
    ]
    assert (after.read_statistics(), after.read_generation().checksum) == (
        before.read_statistics(),
        before.read_generation(8).checksum,
    )
    with closing(sqlite3.connect(path)) as database:
        assert not any("STRICT" in (text or "") for (text,) in database.execute("SELECT sql FROM sqlite_master"))


def test_migrations_apply_in_order_from_stored_version():
    file_format = VersionedFormat([lambda steps: steps.append(2), lambda steps: steps.append(3)])
    for version, expected in (1, [2, 3]), (2, [3]), (3, []):
        file_format.apply_migrations(steps := [], version, "file")
        assert steps == expected


def test_replay_loads():
    replay = load_replay(STORED / "format-1.replay")
    assert (replay.names, len(replay.frames)) == (("hunter", "ranger"), 104)
    assert replay.frames.position[-1].tolist() == [[318.5, 83.0625], [589.75, 246.75]]


def test_opponent_state_loads():
    state = OpponentState.load(STORED / "format-1.json")
    assert (len(state.ladder), state.learner.generation, len(state.learner.scores)) == (32, 1, 1)


def test_later_sensors_are_disabled_in_every_phase(thinktank):
    resumed = Path(shutil.copy(STORED / "format-1-eras.run", "old.run"))
    thinktank("evolve --out old.run --resume --undo --generations 15")
    runs = [RunReader(path) for path in (STORED / "format-1.run", STORED / "format-1-eras.run", resumed)]
    stored = [
        load_replay(STORED / "format-1.replay").settings,
        *(phase.settings for run in runs for phase in run.read_phases()),
    ]
    assert len(stored) == 7
    assert not any(getattr(settings, sensor) for settings in stored for sensor in PAY_PER_USE_SENSORS)
    assert not runs[-1].read_generation().population.headers["source_mask"].any()
