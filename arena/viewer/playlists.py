"""Playlists: iterators that yield the next item to play whenever one ends, or None while they must wait."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, count, cycle, islice, product, repeat
from typing import NamedTuple

import maps
from arena.adaptation.ladder import Matchup
from arena.brains import EVOLVED_BASELINES, STYLE_EXAMPLES, Brain, load_brain
from arena.evolution import Generation
from arena.evolution.niche_standings import record_elite_match
from arena.evolution.niches import get_league_participant, select_elites
from arena.evolution.recording import count_recordable_matches, record_generation_match
from arena.experiments.ancestry import get_lineage_name
from arena.matches import Battle, Replay
from arena.matches.recording import pick_most_interesting, record_match
from arena.matches.replay import Participant, Role
from arena.rendering.scene import Scene
from arena.settings import Settings, resolve_settings
from arena.viewer.player_match import PlayerMatch
from arena.viewer.run_model import LiveRun, RunModel
from maps import InputError, Map
from maps.generators import WallPoints

LARGE_TEAM_SIZE = 32
CANDIDATE_MATCH_COUNT = 4  # matches that are played for each highlight
BLUE_COLOR_INDEX = 0
_PINK_COLOR_INDEX = 1
YELLOW_COLOR_INDEX = 3
_TILES_PER_SIDE = 2  # of a large battle's map
_PLAYER_BRAIN = Brain.from_rules(name="You")


def generate_large_map(seed: int) -> Map:
    """Return a map tiled from `scatter` maps, whose seeds derive from `seed`."""
    walls: list[WallPoints] = []
    solids: list[WallPoints] = []
    for index, (column, row) in enumerate(product(range(_TILES_PER_SIDE), repeat=2)):
        tile = maps.GENERATORS["scatter"](seed * _TILES_PER_SIDE**2 + index)
        for shapes, tile_shapes in (walls, tile.walls), (solids, tile.solids):
            shapes += [
                tuple((x + column * tile.width, y + row * tile.height) for x, y in shape) for shape in tile_shapes
            ]
    size = {"width": _TILES_PER_SIDE * tile.width, "height": _TILES_PER_SIDE * tile.height}
    return tile.with_changes(name="a wide field", walls=walls, solids=solids, **size)


def select_large_battle_sides(generation: Generation | None, match_index: int) -> Sequence[Participant | Brain]:
    """Return the two sides of large battle `match_index`.

    In a league: the best elite and each other in turn. Else a match's top two, or baselines if `generation` is None.
    """
    if generation is None:
        return [load_brain(EVOLVED_BASELINES[(match_index + side) % len(EVOLVED_BASELINES)]) for side in range(2)]
    population = generation.population
    settings = generation.settings
    if not settings.has_niches:
        replay = record_generation_match(generation, match_index % count_recordable_matches(generation))
        top_two = replay.ranking[[0, settings.team_size]]  # one player of each side; teammates rank consecutively
        entity_ids = replay.frames.poses["entity_id"][-1, top_two].tolist()
        first, second = (
            get_lineage_name(lineage_id, settings)
            for lineage_id in replay.genomes.headers["lineage_id"][entity_ids].tolist()
        )
        names = first, f"{second} II" if second == first else second
        return [replay.genomes.get_brain(entity_id, name) for entity_id, name in zip(entity_ids, names, strict=True)]
    elites = select_elites(population.headers, 1 if len(settings.styles) > 1 else 2).tolist()
    best, *others = sorted(elites, key=lambda genome_index: -population.headers["fitness_estimate"][genome_index])
    opponent = others[match_index % len(others)] if others else best
    return [get_league_participant(generation, best), get_league_participant(generation, opponent)]


def record_large_battle(generation: Generation | None, match_index: int) -> Replay:
    """Play and return large battle `match_index`, between two teams of copies from `generation`."""
    settings = generation.settings if generation else resolve_settings("teams")
    participants = [*select_large_battle_sides(generation, match_index)] * LARGE_TEAM_SIZE
    title = f"{LARGE_TEAM_SIZE} against {LARGE_TEAM_SIZE}"
    return record_match(
        participants, generate_large_map(match_index), match_index, settings, title, [0, 1] * LARGE_TEAM_SIZE
    )


def load_style_participants() -> list[Participant]:
    """Return the built-in example of each built-in style, as a member of that style's niche."""
    return [
        Participant(load_brain(name), color=niche_index, role=Role.NICHE_MEMBER)
        for niche_index, name in enumerate(STYLE_EXAMPLES)
    ]


class Banner(NamedTuple):
    title: str
    subtitle: str


class PlaylistItem(NamedTuple):
    """A match to play, and how to present it."""

    create_match: Callable[[], Replay | PlayerMatch]  # called on a background thread
    caption: str
    generation_number: int | None = None  # set if the match belongs to the session's run
    uses_auto_camera: bool = False  # unless the user overrides it
    is_pinned: bool = False  # its generation was selected on the timeline
    selected_index: int | None = None  # of the tank to select when the match starts
    camera_target: int | None = None  # index of the tank that the auto camera favors
    banner: Banner | None = None
    max_seconds: float = math.inf  # time limit on screen, while the auto camera is on
    fallback: PlaylistItem | None = None  # played instead if the match is of low interest


type Playlist = Iterator[PlaylistItem | None]


def _make_generation_item(generation: Generation, match_index: int, caption: str) -> PlaylistItem:
    """Return an item that replays match `match_index` of `generation`, modulo its match count."""
    return PlaylistItem(
        partial(record_generation_match, generation, match_index % count_recordable_matches(generation)),
        caption,
        generation.number,
    )


def make_highlight_item(generation: Generation, match_index: int, caption: str) -> PlaylistItem:
    """Return an item for the most interesting of a few matches of `generation`, chosen by `match_index`."""
    match_count = count_recordable_matches(generation)
    candidate_count = min(CANDIDATE_MATCH_COUNT, math.ceil(match_count / 2))

    def record_highlight() -> Replay:
        return pick_most_interesting(
            record_generation_match(generation, (match_index * candidate_count + offset) % match_count)
            for offset in range(candidate_count)
        )

    return PlaylistItem(record_highlight, caption, generation.number, uses_auto_camera=True)


def make_latest_playlist(run_model: RunModel, is_map_fixed: Callable[[], bool] = lambda: False) -> Playlist:
    """Yield matches of the latest generation of `run_model`. Map rotation is off while `is_map_fixed()` is true."""
    for match_index in count():
        generation = run_model.latest
        if generation and is_map_fixed():
            generation = replace(generation, settings=generation.settings.with_changes(rotation=False))
        if generation is None:
            yield None
        elif not (isinstance(run_model, LiveRun) and run_model.is_lockstep):
            initial_caption = "Just after the change" if generation.number else "Where the run begins"
            caption = "Today's best" if generation.phase_age else initial_caption
            banner = Banner(f"Generation {generation.number:,}", "The newest tanks of this run")
            yield make_highlight_item(generation, match_index, caption)._replace(banner=banner)
        elif generation.number > run_model.shown_generation or run_model.is_paused:
            yield _make_generation_item(generation, 0, "Live: each round breeds the next")
            run_model.shown_generation = generation.number
        else:
            yield None


def make_checkpoint_playlist(generation: Generation) -> Playlist:
    """Return a playlist that cycles through the matches of `generation`."""
    match_count = count_recordable_matches(generation)
    items = (
        _make_generation_item(
            generation, match_index, f"Looking back, at arena {match_index % match_count + 1} of {match_count}"
        )
        for match_index in count()
    )
    return (item._replace(is_pinned=True) for item in items)


def make_elite_item(generation: Generation, genome_index: int, description: str, seed: int) -> PlaylistItem:
    """Return an item for a match of elite `genome_index` of `generation` on `seed`, captioned with `description`."""
    return PlaylistItem(
        partial(record_elite_match, generation, genome_index, seed),
        f"Called up: {description}",
        generation.number,
        selected_index=0,
    )


def _select_representative(generation: Generation, index: int) -> Brain:
    """Return brain `index` of `generation`. A league repeats each elite twice, so a niche meets its own past."""
    genome_index = index % generation.population.size
    if generation.settings.has_niches:
        elites = select_elites(generation.population.headers, 1)
        genome_index = elites[index // 2 % len(elites)]
    return generation.population.get_brain(genome_index, f"Gen {generation.number:,}")


def make_comparison_playlist(early: Generation, late: Generation, change_number: int | None = None) -> Playlist:
    """Return matches of `early` against `late`, which are on either side of change `change_number` if it is given."""
    title = f"Generation {early.number:,} against {late.number:,}"
    has_teams = late.settings.team_size > 1
    first, second = ("Red", "blue") if has_teams else ("Blue", "yellow")
    caption = f"{first} is early, and {second} is late"
    if change_number:
        title = f"Before change {change_number} against after"
        caption = f"{first} is from before, and {second} from after; the new settings hold"

    def record_comparison(match_index: int) -> Replay:
        side_count = 2 if has_teams else late.settings.tanks
        sides = (early, BLUE_COLOR_INDEX), (late, YELLOW_COLOR_INDEX)
        participants = [
            Participant(_select_representative(generation, match_index * side_count + tank_index), color=color)
            for tank_index, (generation, color) in enumerate(islice(cycle(sides), side_count))
        ]
        return record_match(participants * late.settings.team_size, late.game_map, match_index, late.settings, title)

    return (PlaylistItem(partial(record_comparison, match_index), caption) for match_index in count())


def make_free_for_all_playlist(
    participants: Sequence[Participant], game_maps: Sequence[Map], settings: Settings, title: str
) -> Playlist:
    """Return matches titled `title` among all `participants` under `settings`, on each of `game_maps` in turn."""

    def record_free_for_all(match_index: int) -> Replay:
        return record_match(participants, game_maps[match_index % len(game_maps)], match_index, settings, title)

    return (
        PlaylistItem(partial(record_free_for_all, match_index), "Side by side: click one to see how it thinks")
        for match_index in count()
    )


def make_large_battle_item(generation: Generation | None, match_index: int) -> PlaylistItem:
    """Return the item for `record_large_battle(generation, match_index)`."""
    description = f"Two leaders of generation {generation.number:,}" if generation else "Two of the masters"
    return PlaylistItem(
        partial(record_large_battle, generation, match_index), f"{description}, each with an army of copies"
    )


def make_replay_playlist(replay: Replay) -> Playlist:
    """Return a playlist that repeats `replay`."""
    return repeat(PlaylistItem(lambda: replay, "Replay"))


def make_player_playlist(
    create_matchup: Callable[[], Matchup], game_map: Map, seed: int, settings: Settings, results: list[int]
) -> Playlist:
    """Yield human matches on `game_map` under `settings`, with seeds that follow `seed`.

    `create_matchup` is called once. Each outcome (1, 0 or -1) is appended to `results`.
    """
    get_matchup = cache(create_matchup)  # first called in the background, because it may compile

    def start_match(number: int) -> PlayerMatch:
        battle = get_matchup().start_battle(_PLAYER_BRAIN, game_map, seed + number, settings, record=True)
        title = f"Match {number} against {get_matchup().opponent.format_description()}"
        return PlayerMatch(
            battle,
            0,
            battle.to_replay(title),
            lambda: results.append(get_matchup().record_result(battle)),
            get_matchup().opponent,
        )

    for number in count(1):
        score = f"Won {results.count(1)}, drawn {results.count(0)}, lost {results.count(-1)}"
        yield PlaylistItem(partial(start_match, number), score)


def make_challenge_item(replay: Replay, entity_id: int, name: str, seed: int) -> PlaylistItem:
    """Return a human duel on `seed` against tank `entity_id` of `replay`, which is displayed as `name`."""
    opponent = replay.get_participant(entity_id)._replace(name=name)
    if opponent.role is not Role.NICHE_MEMBER:
        opponent = Participant(opponent.brain, name, _PINK_COLOR_INDEX)
    return make_duel_item(opponent, replay.game_map, replay.settings, seed, f"A duel with a tank from {replay.title}")


def make_duel_item(opponent: Participant, game_map: Map, settings: Settings, seed: int, caption: str) -> PlaylistItem:
    """Return an item with `caption` for a human duel against `opponent`, on `game_map` with `settings` and `seed`."""
    player = Participant(
        _PLAYER_BRAIN, color=YELLOW_COLOR_INDEX if opponent.color == BLUE_COLOR_INDEX else BLUE_COLOR_INDEX
    )
    title = f"You against {opponent.name or opponent.brain.name}"

    def start_duel() -> PlayerMatch:
        battle = Battle([player.brain, opponent.brain], game_map, seed, settings, record=True)
        return PlayerMatch(battle, 0, battle.to_replay(title, [player, opponent]))

    return PlaylistItem(start_duel, caption)


def make_takeover_item(replay: Replay, frame_index: int, tank_index: int, seed: int) -> PlaylistItem:
    """Return an item that continues `replay` from `frame_index` on `seed`, with a human driving `tank_index`.

    The run is unaffected. Raises `InputError` if that tank is dead or has no enemies left.
    """
    poses = replay.frames.poses[frame_index]
    surviving_sides = set(compress(replay.teams or range(len(poses)), poses["alive"]))
    if not poses["alive"][tank_index] or len(surviving_sides) < 2:
        raise InputError("That tank is dead or its match is over. Select one that is still fighting.")
    scene = Scene.from_replay(replay, frame_index)
    # Duplicate names keep their numbers, except in teams, where the number derives from the tank's index.
    get_name = scene.get_name if replay.teams else scene.get_label
    participants = [
        replay.get_participant(scene.get_entity_id(index))._replace(name=get_name(index)) for index in range(len(poses))
    ]
    replaced = participants[tank_index]
    participants[tank_index] = Participant(replace(_PLAYER_BRAIN, radar=replaced.brain.radar), color=replaced.color)
    brains = [participant.brain for participant in participants]

    def start_takeover() -> PlayerMatch:
        battle = Battle(brains, replay.game_map, seed, replay.settings, record=True, teams=replay.teams or None)
        battle.restore_poses(poses)
        return PlayerMatch(battle, tank_index, battle.to_replay(replay.title, participants))

    return PlaylistItem(start_takeover, "You have the controls")
