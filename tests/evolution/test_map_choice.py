"""A map that the user chooses is the only one trained on, unless the user also sets `rotation`."""

import pytest

import arena
from arena import Evolution, variant
from arena.evolution.algorithms import league_race
from arena.evolution.epochs import warm_up_kernels
from arena.matches.runner import run_matches
from arena.settings.variants import LEAGUE_OVERRIDES, describe_settings, find_variant_name

SMALL_SETTINGS = "--set population=16 --set life=3 --set time_limit=5"
SMALL_LEAGUE = f"--variant showman {SMALL_SETTINGS}"
SMALL_CHANGES = {"population": 16, "life": 3, "time_limit": 5}


@pytest.fixture
def trained_maps(monkeypatch):
    """The names of the maps on which league games have been played."""
    warm_up_kernels(variant("showman"))  # it plays on the default map, once in each process
    names = set()

    def record_maps(genomes, schedule, settings, maps, thread_count):
        names.update(maps[index].name for index in schedule.map_indices.flat)
        return run_matches(genomes, schedule, settings, maps, thread_count)

    monkeypatch.setattr(league_race, "run_matches", record_maps)
    return names


@pytest.mark.parametrize("preset", ["showman", "trees", "teams"])
@pytest.mark.parametrize("map_name", ["maze", "outpost"])
def test_evolve_trains_only_on_named_map(thinktank, trained_maps, preset, map_name):
    thinktank.get_json(f"evolve --variant {preset} {SMALL_SETTINGS} --map {map_name} --out my.run --generations 3")
    assert trained_maps == {map_name}


@pytest.mark.parametrize("options", ["", "--map maze --set rotation=true", "--map maze --config rotate.toml"])
def test_maps_rotate_without_named_map_or_on_request(thinktank, working_directory, trained_maps, options):
    (working_directory / "rotate.toml").write_text("rotation = true")
    thinktank.get_json(f"evolve {SMALL_LEAGUE} {options} --out my.run --generations 3")
    assert len(trained_maps) > 3


def test_resume_keeps_rotation_until_map_is_named_and_then_keeps_that_map(thinktank, trained_maps):
    thinktank.get_json(f"evolve {SMALL_LEAGUE} --map pillars --set rotation=true --out my.run --generations 1")
    trained_maps.clear()
    thinktank.get_json("evolve --resume --out my.run --generations 3")
    assert len(trained_maps) > 3
    for options in "--map maze --generations 6", f"--variant teams {SMALL_SETTINGS} --generations 9":
        trained_maps.clear()
        thinktank.get_json(f"evolve --resume --out my.run {options}")
        assert trained_maps == {"maze"}


@pytest.mark.parametrize("command", [f"evolve --resume --out my.run {SMALL_LEAGUE}", "cast my.run --out cast"])
@pytest.mark.parametrize("options", ["--map maze", ""])
def test_conversion_to_league_rotates_only_without_named_map(thinktank, monkeypatch, trained_maps, command, options):
    monkeypatch.setitem(LEAGUE_OVERRIDES, "population", 16)
    thinktank.get_json(f"evolve {SMALL_SETTINGS} {options} --out my.run --generations 0")
    thinktank.get_json(f"{command} --generations 3")
    assert trained_maps == {"maze"} if options else len(trained_maps) > 3


def test_study_trains_only_on_named_map(thinktank, trained_maps):
    thinktank.get_json(f"study showman {SMALL_SETTINGS} --map maze --seeds 1 --generations 2 --threads 1")
    assert trained_maps == {"maze"}


@pytest.mark.parametrize("map_name", ["maze", "outpost"])
def test_python_trains_only_on_given_map(trained_maps, map_name):
    Evolution(variant("showman", population=16).with_changes(life=3), map=map_name).run(3)
    assert trained_maps == {map_name}


def test_python_rotates_without_map_or_on_request():
    preset = variant("showman", **SMALL_CHANGES)
    assert Evolution(preset).generation.settings.rotation
    for settings in variant("showman", rotation=True), preset.with_changes(rotation=True).with_changes(life=4):
        assert Evolution(settings, map="maze").generation.settings.rotation


def test_python_trains_only_on_given_map_with_settings_of_stored_league(thinktank):
    thinktank.get_json(f"evolve {SMALL_LEAGUE} --out my.run --generations 0")
    settings = arena.load_run("my.run").settings
    assert settings.rotation
    assert not Evolution(settings, map="maze").generation.settings.rotation


def test_preset_keeps_its_name_without_rotation():
    settings = variant("showman", rotation=False)
    assert (find_variant_name(settings), describe_settings(settings)) == ("showman", "showman, rotation=false")
    assert find_variant_name(variant("survival", rotation=True)) is None
