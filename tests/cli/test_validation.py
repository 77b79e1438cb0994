"""Input that would be ignored or misinterpreted causes an error or a warning."""

import pytest

import arena
from arena.brains.brain import Cone, Radar
from arena.cli import run_command
from arena.experiments.study import estimate_mean
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from maps import InputError, Map


@pytest.mark.parametrize(
    "line",
    [
        "record hunter sentry --out best.html",
        "export my.run --out champ.json",
        "duel hunter sentry --chart duel.svg",
        "tournament hunter sentry --out table.xlsx",
        "study --out study.pdf",
        "adapt --out adapt.json",
        "bench --out bench.csv",
    ],
)
def test_unsupported_output_suffix_is_rejected(thinktank, working_directory, line):
    assert "give a name that ends in" in thinktank.get_error(line)
    assert not list(working_directory.iterdir())


def test_output_suffix_is_validated_but_optional(thinktank, working_directory):
    thinktank.get_json("evolve --out my.run --generations 1 --set population=8")
    for options in "--out page.pdf", "--csv figures.json":
        assert "give a name that ends in" in thinktank.get_error(f"report my.run {options}")
    with pytest.raises(InputError, match="toml"):
        arena.save_brain(arena.load_brain("hunter"), "hunter.json")
    for line in "export my.run --out best", "record my.run --out rate-0.5", "report my.run --out FIGURES.CSV":
        thinktank(line)
        assert (working_directory / line.split()[-1]).exists()


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (arena.Settings, {"life": -1}, "Settings: life: should be greater than or equal to 1"),
        (arena.Settings, {"lief": 1}, "did you mean 'life'"),
        (Map, {"width": 100}, "Map: height: a value is missing"),
        (Cone, {"field": 1, "range": 100}, "Cone: field: should be"),
        (Radar, {"turret": {"field": 1, "range": 100}}, r"^Radar: turret\.field: should be"),
    ],
)
def test_model_constructors_raise_input_error(model, values, message):
    with pytest.raises(InputError, match=message):
        model(**values)


def test_inactive_setting_warns_once_with_remedy(thinktank, capsys, working_directory):
    def collect_warnings(line):
        assert run_command(line.split()) == 0
        return [line for line in capsys.readouterr().err.splitlines() if "does nothing" in line]

    expected = ["thinktank: shot_cost does nothing without economy=taxed/energy; add --set economy=taxed"]
    assert collect_warnings("settings --set shot_cost=20") == expected
    assert (
        collect_warnings("study --sweep life=1,2 --seeds 1 --generations 1 --set population=8 --set shot_cost=20")
        == expected
    )
    assert collect_warnings("settings --set shot_cost=20 --variant energy") == []
    settings_toml = thinktank("settings")
    (working_directory / "all.toml").write_text(settings_toml.replace('mutable = "all"', 'mutable = "timings"'))
    (warning,) = collect_warnings("settings --config all.toml")
    assert warning.endswith("mutable does nothing without brain=trees; add --set brain=trees")


@pytest.mark.parametrize(
    "entry", [entry for entry in list_settings() if entry.dependencies], ids=lambda entry: entry.key
)
def test_setting_has_no_effect_while_dependency_is_unmet(entry):
    def count_tank_ticks(settings):
        evolution = arena.Evolution(settings, seed=1)
        evolution.run(3)
        return evolution.tank_ticks

    active = resolve_settings(
        assignments=["population=16", "life=10", *(dependency.hint for dependency in entry.dependencies)]
    )
    assert not entry.get_unmet_dependencies(active)
    values_by_key = {
        setting.key: setting.choices
        or ((False, True) if setting.value_type is bool else (setting.minimum, setting.maximum))
        for setting in list_settings()
    }
    for dependency in entry.dependencies:
        inactive = active.with_changes(
            **{
                key: next(value for value in values_by_key[key] if value not in values)
                for key, values in dependency.alternatives.items()
            }
        )
        assert dependency in entry.get_unmet_dependencies(inactive)
        if "crossover_rate" not in dependency.alternatives:  # crossover consumes random numbers even at rate 0
            assert (
                len(
                    {
                        count_tank_ticks(inactive.with_changes(**{entry.key: value}))
                        for value in values_by_key[entry.key]
                    }
                )
                == 1
            )


def test_study_intervals_are_clamped_to_valid_range():
    assert estimate_mean([0.42, 0.58]).format_mean(".0%") == "50% (0–100%)"
    assert estimate_mean([1, 2, 3]).format_mean(".1f") == "2.0 (0.0–4.5)"
    assert estimate_mean([0.5]).format_mean(".0%") == "50%"


def test_team_play_validates_options_uses_allies_and_saves_no_state(thinktank, working_directory):
    assert "--team-size" in thinktank.get_error("play hunter --stand-in sentry --allies falcon")
    assert "only duels" in thinktank.get_error("play --stand-in sentry --team-size 4 --memory mine.json")
    assert "at most 7 opponents with --team-size 2, got 8" in thinktank.get_error(
        f"play {'hunter ' * 8}--stand-in sentry --team-size 2"
    )
    line = "play hunter --stand-in sentry --team-size 4 --matches 10"
    assert thinktank.get_json(line)["wins"] > thinktank.get_json(f"{line} --allies sentry")["wins"]
    assert not list(working_directory.iterdir())
