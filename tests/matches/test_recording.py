"""Participants' names, colors and roles, from `record_match` to the replay file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import maps
from arena import Settings, battle, load_brain
from arena.evolution.recording import record_generation_match
from arena.matches.recording import is_low_interest, pick_most_interesting, record_match
from arena.matches.replay import Participant, Role
from arena.settings import resolve_settings
from arena.storage.replay_file import load_replay, save_replay
from arena.storage.run_reader import RunReader
from arena.storage.serialization import pack_arrays, unpack_arrays
from maps import InputError
from tests.scenes import IDLE

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
SHORT_MATCH = Settings(life=5)


def record_participants(participants, settings=SHORT_MATCH):
    return record_match(participants, maps.load("open"), 1, settings, "Title")


def write_format_2_replay(names, **setting_changes):
    """Copy a stored replay with its tanks renamed to `names`, in rotation. Return the path and the families."""
    arrays = unpack_arrays((STORED_DIRECTORY / "format-2-trees.replay").read_bytes())
    metadata = json.loads(arrays["about"].tobytes())
    metadata["names"] = [names[index % len(names)] for index in range(len(metadata["names"]))]
    metadata["settings"] |= setting_changes
    arrays["about"] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    path = Path("old.replay")
    path.write_bytes(pack_arrays(arrays))
    return path, tuple(arrays["cast.family"].tolist())


def test_record_match_applies_presentation_without_changing_genomes_or_frames():
    hunter = load_brain("hunter")
    replay = record_participants([Participant(hunter, "Rex", 77, Role.OPPONENT), hunter])
    expected = battle([hunter, hunter], "open", 1, True, SHORT_MATCH).to_replay()
    assert (replay.names, replay.colors, replay.roles) == (("Rex", "hunter"), (77, 1), (Role.OPPONENT, Role.ENTRANT))
    assert replay.non_breeding.tolist() == [True, False]
    assert np.array_equal(replay.genomes.headers, expected.genomes.headers)
    assert np.array_equal(replay.frames.poses, expected.frames.poses)


def test_display_names_do_not_determine_roles():
    replay = record_participants(
        [Participant(IDLE, "sniper"), Participant(IDLE, "Opponent")], resolve_settings("showman")
    )
    assert replay.niche_indices == ()
    assert not replay.non_breeding.any()


def test_colors_and_roles_survive_saving():
    replay = record_participants([Participant(IDLE, color=7 - index, role=role) for index, role in enumerate(Role)])
    save_replay(replay, Path("my.replay"))
    loaded = load_replay(Path("my.replay"))
    assert (loaded.colors, loaded.roles) == ((7, 6, 5, 4, 3), tuple(Role))
    assert loaded.niche_indices == (None, None, 5, None, None)


@pytest.mark.parametrize(
    "changes", [{"colors": (0,)}, {"roles": (Role.ENTRANT,)}, {"colors": (8, 0)}, {"colors": (-1, 0)}]
)
def test_replay_with_inconsistent_colors_or_roles_is_rejected(changes):
    replay = record_participants([Participant(IDLE, role=Role.NICHE_MEMBER), IDLE])
    save_replay(replace(replay, **changes), Path("bad.replay"))
    with pytest.raises(InputError, match=r"bad\.replay"):
        load_replay(Path("bad.replay"))


def test_migration_derives_niches_from_names_in_a_league():
    path, _ = write_format_2_replay(["roamer", "sniper"], selection="league", replacement="rounds")
    replay = load_replay(path)
    assert set(replay.roles) == {Role.NICHE_MEMBER}
    assert replay.niche_indices[:4] == (2, 0, 2, 0)


def test_migration_takes_colors_from_families_outside_a_league():
    path, families = write_format_2_replay(["roamer", "sniper"])
    replay = load_replay(path)
    assert (replay.colors, replay.niche_indices) == (families, ())


def test_migration_derives_the_role_of_fixed_opponents():
    replay = load_replay(STORED_DIRECTORY / "format-2-opponents.replay")
    assert set(replay.roles) == {Role.POPULATION_MEMBER, Role.OPPONENT}
    assert [role is Role.OPPONENT for role in replay.roles] == [name == "Opponent" for name in replay.names]


def test_league_match_has_the_niche_of_each_genome():
    replay = record_generation_match(RunReader(STORED_DIRECTORY / "format-2-league.run").read_generation())
    assert replay.niche_indices == tuple(replay.genomes.headers["lineage_id"].tolist())
    assert replay.names == tuple(replay.settings.styles[index][0] for index in replay.niche_indices)


def test_pick_most_interesting_prefers_a_fight_unless_given_another_score():
    idle_replay = record_participants([IDLE] * 4)
    fight_replay = record_participants([load_brain("hunter")] * 4)
    assert pick_most_interesting([idle_replay, fight_replay]) is fight_replay
    assert pick_most_interesting([fight_replay, idle_replay], lambda replay: -len(replay.hits)) is idle_replay


@pytest.mark.parametrize(("name", "expected"), [("patrol", False), ("spinner", True)])
def test_interest_measures_travel_relative_to_full_speed(name, expected):
    replay = battle([name] * 8, "open", 1, record=True, settings=Settings(speed=15)).to_replay()
    assert len(replay.hits) >= 6
    assert is_low_interest(replay) == expected
