"""The Breed tab: rating tanks, and managing favorites."""

import threading

import pygame
import pytest

from arena import battle
from arena.brains import load_brain
from arena.experiments.interactive_evolution import compute_distinctive_traits
from arena.settings.behavior import PreferenceWeights
from arena.storage.favorites import FavoritesStore, parse_lineage_id
from arena.support.palette import get_lineage_color
from arena.viewer.playlists import PlaylistItem
from tests.viewer.user import TIMEOUT_SECONDS


@pytest.fixture
def user(user):
    """A user with the Breed tab open, and a tank selected in a paused match of the latest generation."""
    user.press_key("end")
    user.wait_for_caption("Today's best")
    user.press_key("space")
    user.click_button("Breed")
    user.press_key("tab")
    return user


def select_distinct_tank(user):
    """Select the first tank with a significant difference, since the match varies with timing. Return its index."""
    replay = user.playback.replay
    index = next(index for index in range(len(replay.ranking)) if compute_distinctive_traits(replay, index))
    user.controllers.view.selected_index = index
    return index


def test_rating_creates_labeled_change_that_undo_reverts(user):
    run = user.run_model
    original = run.latest
    traits = compute_distinctive_traits(user.playback.replay, select_distinct_tank(user))
    user.click_button("More like this")
    user.wait_until(lambda: run.changes)
    weights = run.latest.settings.wishes
    assert {trait: weight for trait, weight in weights if weight} == pytest.approx(traits, abs=0.01)
    assert run.changes[0].label == weights.describe_change(original.settings.wishes) != ""
    user.click_button("Families")
    user.click_button("Undo")
    user.wait_until(lambda: len(run.changes) == 2)
    assert (run.latest.checksum, run.latest.settings) == (original.checksum, original.settings)


def test_rating_identical_copy_shows_toast_and_changes_nothing(user, drawn_texts):
    replay = battle(["hunter"] * 8, seed=1, record=True).to_replay()
    user.controllers.launcher.start_item(PlaylistItem(lambda: replay, "Eight copies"))
    user.wait_for_caption("Eight copies")
    user.controllers.view.selected_index = 0
    user.click_button("More like this")
    user.wait_until(lambda: not user.controllers.breeding.is_debouncing, seconds=0)
    user.click_button("Families")
    assert "only by chance" in " ".join(drawn_texts)
    assert not user.controllers.breeding.preferences


@pytest.fixture
def trials_released(monkeypatch):
    """An event that blocks the trials of every rating until it is set. Each rating adds 0.25 to `moving`."""
    released = threading.Event()

    def compute_traits(replay, entity_id):
        assert threading.current_thread() is not threading.main_thread()
        released.wait(TIMEOUT_SECONDS)
        return {"moving": 0.25}

    monkeypatch.setattr("arena.experiments.interactive_evolution.compute_distinctive_traits", compute_traits)
    return released


def test_ratings_run_in_background_and_accumulate(user, trials_released):
    user.click_button("More like this")
    user.click_button("More like this")
    assert not user.controllers.breeding.preferences
    trials_released.set()
    user.wait_until(lambda: user.controllers.breeding.preferences.moving == 0.5, seconds=0)


def test_undo_cancels_pending_rating(user, trials_released):
    user.click_button("More like this")
    user.press_key("u")
    assert not user.controllers.breeding.is_debouncing
    trials_released.set()
    user.click_button("Fewer like this")
    user.wait_until(lambda: user.controllers.breeding.preferences, seconds=0)
    assert user.controllers.breeding.preferences.moving == -0.25


def test_preference_after_undo_is_measured_from_restored_population(user):
    run = user.run_model
    controller = user.controllers.run
    get_statistics = user.controllers.breeding.get_before_after_statistics

    def run_generations():
        start_number = run.latest.number
        run.is_paused = False
        user.wait_until(lambda: run.latest.number > start_number + 5, seconds=0)
        run.is_paused = True
        user.wait_until(lambda: run.tank_tick_rate == 0, seconds=0)

    def apply_change(action, *args):
        change_count = len(run.changes)
        action(*args)
        controller.flush_settings()
        user.wait_until(lambda: len(run.changes) > change_count, seconds=0)

    apply_change(controller.set_setting, "wishes", PreferenceWeights(moving=-2))
    run_generations()
    assert get_statistics()[0].generation <= run.changes[0].before.number
    apply_change(controller.undo_change)
    apply_change(controller.set_setting, "wishes", PreferenceWeights(shots=2))
    undo_number = run.changes[1].after.number
    assert all(row.generation >= undo_number for row in get_statistics() or ())
    run_generations()
    assert undo_number <= get_statistics()[0].generation <= undo_number + 1


def test_favorite_is_added_renamed_exported_injected_played_and_removed(user, working_directory):
    view = user.controllers.view
    hull_color = user.playback.scene.get_appearance(view.selected_index).hull_color
    user.click_button("Keep on shelf")
    user.click_button("Name")
    for character in "Quirk":  # as key bindings, these would quit and restart
        user.post_event(pygame.KEYDOWN, key=ord(character.lower()), mod=0, unicode=character)
    user.press_key("return")
    ((path, favorite),) = FavoritesStore().brains.items()
    assert (favorite.name, user.controllers.is_closing) == ("Quirk", False)
    user.click_button("Save")
    assert load_brain(working_directory / "data/brains/brain.toml").format_genes() == favorite.format_genes()
    user.click_button("Breed from")
    user.wait_until(lambda: user.run_model.changes)
    assert user.run_model.changes[0].label == "a favourite joins"
    injected = user.run_model.latest.population.to_brains()[1::2]
    assert all(brain.format_genes() == favorite.format_genes() for brain in injected)
    user.wait_until(lambda: view.selected_index is None and not user.playback.is_loading)
    user.press_key("tab")
    user.click_button("Keep on shelf")
    user.click_button("Battle of favourites")
    user.wait_for_caption("Your favourites")
    assert user.playback.replay.names[1] == "Quirk"
    assert user.playback.scene.get_appearance(1).hull_color == hull_color == get_lineage_color(parse_lineage_id(path))
    user.click_button("Remove")
    assert len(FavoritesStore().brains) == 2
    user.click_button("Sure?")
    assert [brain.name for brain in FavoritesStore().brains.values()] == ["Quirk"]
    user.controllers.favorites.start_duel(path)
    user.wait_for_caption("A duel with a favourite")
    assert user.playback.replay.names == ("You", "Quirk")
    assert user.playback.scene.get_appearance(1).hull_color == hull_color


def test_corrupt_favorite_is_reported_and_others_load(working_directory):
    FavoritesStore().add_brain(load_brain("sentry"))
    (working_directory / "data/shelf/corrupt.toml").write_text("rules = [")
    store = FavoritesStore()
    assert len(store.brains) == 1
    assert "corrupt.toml" in store.load_errors[0]


def test_replay_and_selection_persist_until_rating_debounce_ends(user):
    replay = user.playback.replay
    view = user.controllers.view
    breeding = user.controllers.breeding
    index = select_distinct_tank(user)
    update = breeding.update
    breeding.update = lambda _: update(0)  # stops the debounce timer, so that the machine's speed does not matter
    user.click_button("More like this")
    user.wait_until(lambda: user.run_model.completed_commands)
    user.click_button("Families")
    assert (user.playback.replay, user.playback.is_loading, view.selected_index) == (replay, False, index)
    del breeding.update
    breeding.update(60)
    user.wait_until(lambda: user.playback.replay is not replay)
    assert view.selected_index is None
