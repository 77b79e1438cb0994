"""The playlists that run without user input: a run's introduction, and built-in matches while a run is new."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

import maps
from arena.brains import EVOLVED_BASELINES, load_brain
from arena.evolution import Generation
from arena.evolution.generation import GenerationStats
from arena.evolution.hall_of_fame import Champion
from arena.matches import Replay
from arena.matches.metrics import BEHAVIOR_METRICS
from arena.matches.recording import pick_most_interesting, record_match
from arena.matches.replay import Participant, Role
from arena.settings import resolve_settings
from arena.viewer.playlists import (
    BLUE_COLOR_INDEX,
    CANDIDATE_MATCH_COUNT,
    YELLOW_COLOR_INDEX,
    Banner,
    Playlist,
    PlaylistItem,
    load_style_participants,
    make_highlight_item,
    make_latest_playlist,
)
from arena.viewer.run_model import LiveRun, RunModel

_MAX_ONSET_COUNT = 3
_ONSET_FRACTION = 0.6  # a skill's onset is where its metric has made this fraction of its total change
_INITIAL_MATCH_SECONDS = 6
_SHOWCASE_SECONDS = 14
_ONSET_SECONDS = 6
_MAX_OPPONENT_COUNT = 5  # of the champion in the introduction
_MIN_DISPLAY_GENERATION = 40  # earlier generations of a league or an ecology show little behavior
_BUILTIN_MATCH_MAPS = (maps.DEFAULT_MAP, "pillars", "outpost")


class SkillThreshold(NamedTuple):
    """The change in a behavior metric that counts as learning a skill."""

    metric_key: str
    min_change: float  # signed: negative if the metric must fall
    caption: str


_SKILLS = (  # in display order
    SkillThreshold("moving", 0.1, "Learning to move"),
    SkillThreshold("shots", 8, "Learning to shoot"),
    SkillThreshold("accuracy", 0.04, "Learning to aim"),
    SkillThreshold("ground", 3, "Learning to roam"),
    SkillThreshold("blind", -0.1, "Learning to look first"),
    SkillThreshold("bumping", -0.08, "Learning to steer clear"),
    SkillThreshold("moving", -0.15, "Learning to sit still"),
    SkillThreshold("shots", -10, "Learning to hold fire"),
)


class SkillOnset(NamedTuple):
    """The first checkpoint that has a skill."""

    generation: Generation
    caption: str
    change_text: str


def find_skill_onsets(generations: Sequence[Generation], statistics: Sequence[GenerationStats]) -> list[SkillOnset]:
    """Return the first of `generations` that has each skill, going by `statistics`. Onsets strictly ascend."""
    metrics_by_generation = {row.generation: row.metrics for row in statistics}
    checkpoints = [generation for generation in generations if generation.number in metrics_by_generation]
    onsets: list[SkillOnset] = []
    last_index = 0
    for metric_key, min_change, caption in _SKILLS if len(checkpoints) > 2 else ():
        values = np.array([metrics_by_generation[generation.number][metric_key] or 0 for generation in checkpoints])
        change = values[-3:].mean() - values[0]
        # Dividing tests both the size and the sign, since `min_change` is negative for a metric that must fall.
        if change / min_change >= 1:
            reached = np.flatnonzero((values - values[0]) / change >= _ONSET_FRACTION).tolist()
            if index := next((index for index in reached if index > last_index), None):
                metric = BEHAVIOR_METRICS[metric_key]
                old, new = map(metric.format_value, values[[0, index]])
                onsets.append(SkillOnset(checkpoints[index], caption, f"{metric.label.lower()} from {old} to {new}"))
                last_index = index
    return onsets[:_MAX_ONSET_COUNT]


def make_intro_playlist(run_model: RunModel) -> Playlist:
    """Yield the first generation of `run_model`, its champion against them, the skill onsets, and then the latest."""
    while run_model.latest is None:
        yield None
    if not (isinstance(run_model, LiveRun) and run_model.is_lockstep):
        initial = run_model.checkpoints[0] if run_model.checkpoints else run_model.latest
        yield _make_initial_item(initial)
        if (champion := run_model.best_champion) and champion.generation > initial.number:
            yield _make_champion_item(champion, initial)
        for generation, skill, change_text in find_skill_onsets(run_model.checkpoints, run_model.statistics):
            banner = Banner(skill, f"Generation {generation.number:,}: {change_text}")
            yield make_highlight_item(generation, 0, f"{skill}: {change_text}")._replace(
                banner=banner, max_seconds=_ONSET_SECONDS
            )
    yield from make_latest_playlist(run_model)


def _get_initial_tank_name(initial: Generation) -> str:
    """Return the label for tanks of the run's `initial` generation, which has either random or seeded brains."""
    return "Clueless" if initial.is_random else "Founder"


def _make_initial_item(initial: Generation) -> PlaylistItem:
    """Return a highlight of the generation `initial`, with its tanks renamed to say what they are."""
    title, subtitle = (
        ("Clueless", "every rule is random") if initial.is_random else ("The founders", "where the run began")
    )
    item = make_highlight_item(initial, 0, f"{title}: {subtitle}")

    def record_renamed_match() -> Replay:
        replay = item.create_match()
        assert isinstance(replay, Replay)
        names = (
            _get_initial_tank_name(initial) if role is Role.POPULATION_MEMBER else name
            for name, role in zip(replay.names, replay.roles, strict=True)
        )
        return replace(replay, names=tuple(names))

    return item._replace(
        create_match=record_renamed_match,
        banner=Banner(title, f"Generation {initial.number:,}: {subtitle}"),
        max_seconds=_INITIAL_MATCH_SECONDS,
    )


def _make_champion_item(champion: Champion, initial: Generation) -> PlaylistItem:
    """Return a match of `champion` against several tanks of `initial`, or of one team of each."""
    team_size = initial.settings.team_size
    population = initial.population
    title = f"Generation {champion.generation:,}"
    opponent_count = 1 if team_size > 1 else min(_MAX_OPPONENT_COUNT, max(initial.settings.tanks - 1, 1))

    def record_candidate(seed: int) -> Replay:
        opponents = (
            population.get_brain((seed * opponent_count + index) % population.size) for index in range(opponent_count)
        )
        participants = [Participant(champion.brain, "Best so far", YELLOW_COLOR_INDEX)]
        participants += [Participant(brain, _get_initial_tank_name(initial), BLUE_COLOR_INDEX) for brain in opponents]
        return record_match(participants * team_size, initial.game_map, seed, initial.settings, title)

    def record_best_candidate() -> Replay:
        return pick_most_interesting(
            map(record_candidate, range(2 * CANDIDATE_MATCH_COUNT)),
            lambda replay: (replay.hits["owner"] == 0).sum() / len(replay.frames),  # the champion's hits per tick
        )

    banner = Banner("The best so far", f"{title}'s champion hunts the tanks of generation {initial.number:,}")
    return PlaylistItem(
        record_best_candidate,
        "The best so far, against the first",
        uses_auto_camera=True,
        camera_target=0,
        banner=banner,
        max_seconds=_SHOWCASE_SECONDS,
    )


def make_new_run_playlist(run_model: RunModel, preset_name: str) -> Playlist:
    """Yield built-in matches of `preset_name` until `run_model` has evolved, and then use them as fallbacks."""
    builtin_items = (_make_builtin_item(preset_name, match_index) for match_index in count())
    while run_model.latest is None or run_model.latest.number < _MIN_DISPLAY_GENERATION:
        yield next(builtin_items)._replace(max_seconds=_SHOWCASE_SECONDS)
    for item in make_latest_playlist(run_model):
        yield item and item._replace(fallback=next(builtin_items))


def _make_builtin_item(preset_name: str, match_index: int) -> PlaylistItem:
    subtitle = "They stand in while your own tanks learn to fight"
    banner = Banner(_get_builtin_title(preset_name), subtitle)
    return PlaylistItem(
        partial(record_builtin_match, preset_name, match_index),
        f"{subtitle}. End shows yours.",
        uses_auto_camera=True,
        banner=banner,
    )


def _get_builtin_title(preset_name: str) -> str:
    return "The built-in cast" if preset_name == "showman" else "The built-in masters"


def record_builtin_match(preset_name: str, match_index: int) -> Replay:
    """Return the most interesting of a few matches of built-in tanks under `preset_name`, seeded by `match_index`."""
    settings = resolve_settings(preset_name)
    participants = (
        load_style_participants()
        if preset_name == "showman"
        else [Participant(load_brain(name)) for name in EVOLVED_BASELINES]
    )
    if settings.team_size > 1:
        participants = [
            participants[(match_index + side) % len(participants)] for side in range(2)
        ] * settings.team_size
    game_map = maps.load(_BUILTIN_MATCH_MAPS[match_index % len(_BUILTIN_MATCH_MAPS)])
    seeds = range(match_index * CANDIDATE_MATCH_COUNT, (match_index + 1) * CANDIDATE_MATCH_COUNT)
    return pick_most_interesting(
        record_match(participants, game_map, seed, settings, _get_builtin_title(preset_name)) for seed in seeds
    )
