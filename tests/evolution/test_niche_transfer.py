"""Genomes keep their niche, by the name of its style, through `--from` and through changes of settings."""

from collections import Counter

import pytest

import arena
from arena import Evolution, variant
from arena.evolution.generation import split_islands
from arena.evolution.phases import apply_settings_change

OPTIONS = "--set selection=league --set race_games=1 --set life=3 --set time_limit=5"


def make_league(**changes):
    return variant("showman", **{"population": 64, "life": 3, "time_limit": 5, "styles": {}} | changes)


def list_labels(generation):
    """The brain and the style name of each tank."""
    names = [name for name, _ in generation.settings.styles]
    population = generation.population
    return [
        (brain, names[index])
        for brain, index in zip(population.to_brains(), population.headers["lineage_id"], strict=True)
    ]


def count_styles(labels):
    return Counter(name for _, name in labels)


@pytest.fixture
def source(thinktank):
    thinktank.get_json(f"evolve {OPTIONS} --set population=64 --out source.run --generations 2")
    return arena.load_run("source.run").generation


@pytest.fixture
def start_run(thinktank):
    def create_run(options):
        thinktank.get_json(f"evolve {OPTIONS} {options} --out new.run --generations 0")
        return arena.load_run("new.run").generation

    return create_run


@pytest.mark.parametrize("population_size", [32, 64, 96])
def test_from_league_keeps_niches_and_opponent_archive(source, start_run, population_size):
    first = start_run(f"--from source.run --set population={population_size}")
    assert set(list_labels(first)) <= set(list_labels(source))
    assert list(count_styles(list_labels(first)).values()) == [population_size // 8] * 8
    assert (first.opponent_archive.size, first.opponent_archive.compute_checksum()) == (
        16,
        source.opponent_archive.compute_checksum(),
    )


def test_from_league_matches_niches_by_style_name(source, start_run, working_directory):
    (working_directory / "styles.toml").write_text("[styles]\nsniper = false\nlurker = {}")
    first = start_run("--from source.run --set population=64 --config styles.toml")
    expected = [(brain, "lurker" if name == "sniper" else name) for brain, name in list_labels(source)]
    assert Counter(list_labels(first)) == Counter(expected)


def test_from_league_and_brain_fills_every_niche_of_every_island(source, start_run):
    first = start_run("--from hunter --from source.run --set population=64 --islands 2")
    for island in split_islands(first):
        copies = [label for label in list_labels(island) if label[0] == arena.load_brain("hunter")]
        others = [label for label in list_labels(island) if label not in copies]
        assert list(count_styles(copies).values()) == list(count_styles(others).values()) == [2] * 8
        assert set(others) <= set(list_labels(source))


def test_from_two_leagues_shares_archive_capacity(source, start_run, thinktank, monkeypatch):
    thinktank.get_json(f"evolve {OPTIONS} --set population=16 --seed 1 --out other.run --generations 2")
    monkeypatch.setattr("arena.evolution.generation.MAX_ARCHIVE_SIZE", 16)
    first = start_run("--from source.run --from other.run --set population=32")
    other = arena.load_run("other.run").generation
    assert (
        first.opponent_archive.to_brains()
        == source.opponent_archive.to_brains()[-8:] + other.opponent_archive.to_brains()[-8:]
    )


def test_benched_genomes_keep_niches_after_style_is_dropped():
    full = Evolution(make_league()).generation
    small = apply_settings_change(full, make_league(population=16), full.game_map)
    restyled = apply_settings_change(small, make_league(population=16, styles={"sniper": False}), full.game_map)
    recalled = apply_settings_change(restyled, restyled.settings.with_changes(population=64), full.game_map)
    assert {label for label in list_labels(full) if label[1] != "sniper"} <= set(list_labels(recalled))


def test_benched_genomes_of_other_algorithm_are_divided_equally_among_niches():
    full = Evolution(variant("survival", population=64, life=3)).generation
    full.population.headers["lineage_id"] = 3
    small = apply_settings_change(full, make_league(population=16), full.game_map)
    recalled = apply_settings_change(small, make_league(), full.game_map)
    assert list(count_styles(list_labels(recalled)).values()) == [8] * 8


def test_replacing_one_style_moves_only_its_tanks():
    old = Evolution(make_league()).generation
    new = apply_settings_change(old, make_league(styles={"sniper": False, "lurker": {}}), old.game_map)
    assert list_labels(new) == [(brain, "lurker" if name == "sniper" else name) for brain, name in list_labels(old)]


def test_added_style_takes_only_surplus_of_other_niches():
    old = Evolution(make_league(population=72)).generation
    new = apply_settings_change(old, make_league(population=72, styles={"lurker": {}}), old.game_map)
    assert list(count_styles(list_labels(new)).values()) == [8] * 9
    assert {name for _, name in set(list_labels(new)) - set(list_labels(old))} == {"lurker"}
