"""Files that hold the removed settings `manoeuvres` and `taste`, or bit-level trees, still load and resume.

Version 0.2.0 wrote the run with brain=trees, vocabulary=bits, manoeuvres=0.5, score=style and taste=sniper.
"""

import shutil
from pathlib import Path

import pytest

from arena import Settings, load_run
from arena.settings import resolve_settings
from maps import InputError

STORED_RUN = Path(__file__).parents[1] / "stored" / "format-2-removed-settings.run"
EXPECTED_CHECKSUM = "542a6e937aae1f06"  # of generation 3, as version 0.2.0 printed it


def test_run_loads_its_population_and_resumes(thinktank):
    run = load_run(shutil.copy(STORED_RUN, "old.run"))
    assert (run.generation.checksum, run.settings.brain, run.settings.score) == (EXPECTED_CHECKSUM, "trees", "style")
    assert thinktank.get_json("evolve --out old.run --resume --generations 12")["generations"] == 12
    assert load_run("old.run", 3).generation.checksum == EXPECTED_CHECKSUM
    assert set(load_run("old.run").population) - set(run.population)


@pytest.mark.parametrize(
    ("lines", "expected_keys"),
    [('manoeuvres = 0.0\ntaste = "none"', []), ('manoeuvres = 0.5\ntaste = "sniper"', ["manoeuvres", "taste"])],
)
def test_settings_file_loads_and_warns_only_of_values_that_had_an_effect(lines, expected_keys):
    Path("old.toml").write_text(f"life = 20\n{lines}")
    warnings = []
    assert resolve_settings(None, Path("old.toml"), (), None, None, warnings.append) == Settings(life=20)
    assert [warning.partition(" was removed")[0] for warning in warnings] == expected_keys


def test_assignment_to_removed_setting_is_rejected():
    with pytest.raises(InputError, match="taste"):
        resolve_settings(assignments=["taste=sniper"])


def test_settings_file_with_value_finer_than_resolution_loads_with_warning(working_directory):
    path = working_directory / "old.toml"
    path.write_text("time_limit = 1.01\nlife = 2.5\n")
    warnings = []
    settings = resolve_settings(config=path, on_warning=warnings.append)
    assert (settings.time_limit, settings.life) == (1, 2.5)
    assert warnings == ["time_limit=1.01 is finer than the engine's resolution, so time_limit=1 is used"]
