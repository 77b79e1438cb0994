"""The HTML reports of tournament and runs."""

import base64
import re

import numpy as np
import pytest

import arena
import maps
from arena.brains import GenomeBatch
from arena.matches import tournament
from arena.matches.stats import compute_survival_score
from arena.matches.tournament import TournamentResult, record_highlights
from arena.parallel.executors import open_executor
from arena.reports import tournament_report
from arena.storage.brain_sources import expand_brain_source
from tests.rendering.helpers import decode_mp4

pytestmark = pytest.mark.usefixtures("short_clips")


@pytest.fixture
def brain_directory(working_directory):
    """Six brain files, of which one has a typo and two share a name, and hidden files from macOS and Emacs."""
    brain_directory = working_directory / "club"
    brain_directory.mkdir()
    for stem, baseline in {
        "amy": "hunter",
        "ben": "spinner",
        "&amp;cat": "sentry",
        "dev": "rusher",
        "eli": "patrol",
    }.items():
        name = "Terminator" if stem in ("amy", "ben") else f"<script>{baseline}"
        arena.save_brain(arena.load_brain(baseline).with_name(name), brain_directory / f"{stem}.toml")
    (brain_directory / "typo.toml").write_text('rules = ["<b>tankAhed -> fire"]')
    (brain_directory / "._a.toml").write_bytes(b"\0\5\x16\7\xff")
    (brain_directory / ".#a.toml").write_text("amy@school.1234")
    return brain_directory


def decode_page_videos(page):
    return [
        decode_mp4(base64.b64decode(encoded))
        for encoded in re.findall(r'<video [^>]*"data:video/mp4;base64,(.*?)"', page)
    ]


def test_tournament_page_escapes_names_and_lists_invalid_file_as_skipped(thinktank, brain_directory, working_directory):
    (working_directory / "ring.toml").write_text("width = 200\nheight = 100")  # too small for a free-for-all
    stderr = thinktank.get_stderr("tournament club --games 4 --maps ring.toml --set life=5 --out page.html")
    page = (working_directory / "page.html").read_text(encoding="utf-8")
    assert stderr.count("Skipped") == 1
    assert all("typo.toml: rule 1" in text and "a.toml" not in text for text in (stderr, page))
    assert not re.search(r"<script|<b>tank|&amp;cat|(src|href)=\"(?!data:|#)", page)
    assert page.count("<article") == 5
    assert page.count('<td style="background') == 25
    assert {len(frames) for frames in decode_page_videos(page)} == {41}


def test_tournament_output_names_file_of_winner(thinktank, brain_directory):
    command = "tournament club --games 20"
    result = thinktank.get_json(command)
    assert result["standings"][0]["file"] == str(
        best := brain_directory.relative_to(brain_directory.parent) / "amy.toml"
    )
    assert [entry["file"] for entry in result["skipped"]] == [str(best.with_name("typo.toml"))]
    assert thinktank(command).endswith(f"The winner is amy.toml, from {best}\n")
    assert "Tied for first" in thinktank("tournament sentry sentry --games 2")


def test_only_files_found_in_directory_are_skipped_or_hidden(thinktank, brain_directory):
    assert len(expand_brain_source("club")) == 6
    assert "rule 1" in thinktank.get_error("tournament club/typo.toml hunter sentry")
    (brain_directory / "truncated.run").write_bytes(b"SQLite format 3\0")
    (brain_directory / "truncated.xml").write_text("<root")
    (brain_directory / "directory.toml").mkdir()
    assert len(thinktank.get_json("tournament club --games 1 --set life=1")["skipped"]) == 4


def test_large_tournament_ranks_all_entrants_and_details_only_the_best(thinktank, working_directory, monkeypatch):
    monkeypatch.setattr(tournament_report, "_MAX_DETAILED_ENTRANTS", 1)
    thinktank(f"tournament {'sentry rusher ' * 10} --melee --team-size 2 --games 1 --set life=2 --out page.html")
    page = (working_directory / "page.html").read_text(encoding="utf-8")
    assert (page.count('<td class="bar">'), page.count('<td style="background'), page.count("<article")) == (20, 100, 1)
    assert "<td>19–20</td>" in page
    assert "population" not in page
    assert decode_page_videos(page)


@pytest.mark.parametrize("team_size", [1, 2])
@pytest.mark.parametrize(
    "schedule", [tournament.schedule_round_robin(3, 6, 7, 2), tournament.schedule_melees(3, 9, 3, 7, 2)]
)
def test_highlights_reproduce_scheduled_matches(schedule, team_size):
    brains = [arena.load_brain(name) for name in ("hunter", "rusher", "patrol")]
    game_maps = [maps.load("open"), maps.load("pillars")]
    settings = arena.Settings(team_size=team_size, life=8)
    scores = np.zeros(schedule.participants.shape)
    with open_executor(1) as executor:
        for match_indices, results in tournament.run_schedule(
            GenomeBatch.from_brains(brains), schedule, settings, game_maps, executor
        ):
            scores[match_indices] = results
    standings = tournament.compute_standings(
        schedule, scores, *tournament.count_pairwise_results(3, schedule.participants, scores)
    )
    highlights = record_highlights(TournamentResult(brains, schedule, scores, standings, game_maps, 7, settings))
    assert len({highlight.match_index for highlight in highlights}) == len(highlights) >= 2
    assert highlights[0].caption.startswith(f"{brains[standings[0].entrant_index].name} beats")
    for match_index, caption, replay in highlights:
        assert compute_survival_score(replay.stats)[: scores.shape[1]] == pytest.approx(
            scores[match_index, schedule.player_order[match_index]]
        )
        assert caption.startswith(replay.names[replay.ranking[0]])


def test_run_report_has_two_clips_and_lists_change_of_team_size(thinktank, working_directory):
    thinktank.get_json("evolve --out my.run --generations 1 --set population=16 --set life=2 --set team_size=2")
    thinktank.get_json("evolve --out my.run --generations 3 --resume --set team_size=1")
    thinktank("report my.run --out page.html")
    page = (working_directory / "page.html").read_text(encoding="utf-8")
    early, late = decode_page_videos(page)
    assert not np.array_equal(early[0], late[0])
    assert "team_size 2 to 1" in page.partition("<h2>Settings")[2]
