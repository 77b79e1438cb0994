"""Changes to a live run: their labels, their overlay, and undo."""

import maps
from arena.reports.run_report import load_changes
from arena.settings import Settings
from arena.storage.run_reader import RunReader
from arena.viewer.run_model import StoredRun
from tests.viewer.user import make_live_run


def get_labels(run_model):
    return [change.label for change in run_model.changes]


def test_rapid_edits_merge_into_one_change_whose_overlay_compares_and_undoes(user, open_window):
    view = user.controllers.view
    original = user.run_model.latest
    user.click_button("Settings")
    user.click_button("page=Energy")
    user.click_button("shot_cost=×2")
    user.click_button("shot_cost=×2")
    user.wait_until(lambda: user.run_model.changes)
    assert get_labels(user.run_model) == ["shot_cost 5 to 20"]
    assert view.selected_change is None
    user.press_key("e")
    user.wait_until(lambda: view.selected_change, seconds=0.25)
    user.press_key("e")
    user.click_button("Before v after")
    user.wait_for_caption("from before")
    assert user.playback.replay.names[0] == f"Gen {original.number}"
    assert not user.window.viewport.rect.colliderect(user.window.canvas.button_rects["Close"])
    user.click_button("Undo this")
    user.wait_until(lambda: len(user.run_model.changes) == 2)
    assert (user.run_model.latest.checksum, user.run_model.latest.settings) == (original.checksum, original.settings)
    user.run_model.close()

    stored_user = open_window(StoredRun(user.run_model.path))
    assert get_labels(stored_user.run_model) == ["shot_cost 5 to 20", "undo: shot_cost 20 to 5"]
    assert stored_user.controllers.view.selected_change is None
    stored_user.click_at((900, 600))
    assert stored_user.controllers.view.selected_change.number == 1
    assert "Back to before" not in stored_user.window.canvas.button_rects
    stored_user.click_button("Close")
    assert stored_user.controllers.view.selected_change is None


def test_change_labels_match_between_window_and_report(user):
    run = user.controllers.run
    first = user.run_model.checkpoints[2]
    run.apply_preset("ecology")
    run.set_setting("tanks", 4)
    run.cycle_map()
    run.restart_population()
    run.undo_change()
    run.restore_checkpoint(first)
    user.wait_until(lambda: len(user.run_model.changes) == 6, seconds=0)
    names = get_labels(user.run_model)
    assert names[:5] == [
        "ecology",
        "tanks 8 to 4",
        f"map {user.run_model.changes[2].after.game_map.name}",
        "restart",
        "undo",
    ]
    assert names[5].startswith("earlier tanks: ")
    user.run_model.close()
    assert [change.label for change in load_changes(RunReader(user.run_model.path))] == names


def test_overlay_follows_latest_change_unless_older_one_is_selected(user):
    def set_shot_cost(shot_cost):
        count = len(user.run_model.changes)
        user.controllers.run.set_setting("shot_cost", shot_cost)
        user.controllers.run.flush_settings()
        user.wait_until(lambda: len(user.run_model.changes) > count)
        user.run_frames()

    view = user.controllers.view
    set_shot_cost(1)
    view.select_change(user.run_model.changes[0])
    set_shot_cost(2)
    set_shot_cost(3)
    assert view.selected_change.number == 3
    view.select_change(user.run_model.changes[0])
    set_shot_cost(4)
    assert view.selected_change.number == 1


def test_playback_skips_to_latest_generation_when_overlay_opens(user):
    user.controllers.run.set_setting("shot_cost", 1)
    user.controllers.run.flush_settings()
    user.wait_for_caption("Just after the change")
    user.playback.speed = 0  # so that the match cannot end
    user.press_key("e")
    user.wait_until(lambda: user.controllers.view.selected_change and not user.playback.is_loading, seconds=0.25)
    assert user.playback.generation_number >= user.controllers.view.selected_change.after.number + 31


def test_champion_evaluation_is_throttled_after_change(working_directory, monkeypatch):
    monkeypatch.setattr("arena.viewer.run_model._EVALUATION_TIME_FRACTION", 1e-9)
    run = make_live_run(working_directory / "my.run", "population=16", "life=2", generations=40)
    run.apply_settings(Settings(population=16, life=3), maps.load())
    run.start_thread()
    assert run.messages.get(timeout=120).startswith("Stopped")
    run.close()
    assert len(run.checkpoints) > 8
    assert len(run.win_rates) == 1
