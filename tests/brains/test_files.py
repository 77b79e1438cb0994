"""Rule brain files and the built-in brains."""

import pytest

import arena
from arena import Evolution, load_brain, save_brain
from arena.brains import SCRIPTED_BASELINES, GenomeBatch
from arena.evolution.pruning import build_population_evaluation, measure_holdout_win_rate, remove_introns
from maps import InputError
from tests.scenes import SMALL

SENTRY = (
    'choose = "first"\nrules = [\n  "gunReady !lowLife -> fire",\n]\n\n[radar]\nturret = { field = 40, range = 400 }\n'
)


def load_text(working_directory, text):
    (working_directory / "bot.toml").write_bytes(text.encode())
    return load_brain("bot.toml")


def test_scripted_baselines_match_pinned_checksums():
    assert {bot: GenomeBatch.from_brains([load_brain(bot)]).compute_checksum() for bot in SCRIPTED_BASELINES} == {
        "sentry": "2570bfef502e042d",
        "spinner": "95b707443ab5e659",
        "rusher": "9312b73b3afad265",
        "patrol": "f7156fd8dac663c6",
        "hunter": "c86510286bc4ea67",
    }


def test_save_brain_accepts_built_in_name_or_path():
    save_brain("hunter", "first.toml")
    save_brain("first.toml", "second.toml")
    assert load_brain("second.toml") == load_brain("hunter")
    with pytest.raises(InputError, match="None is not a brain"):
        save_brain(None, "third.toml")


@pytest.mark.parametrize("changes", [{}, {"radar_limit": "charged", "radar_cost": 0, "actions": "latched"}])
def test_evolved_brains_round_trip(changes):
    population = Evolution(SMALL.with_changes(mutations=9, **changes), seed=3).run(25).population
    for index in range(population.size):
        brain = population.get_brain(index, 'a "name"\n\\')
        save_brain(brain, f"{index}.toml")
        assert (load_brain(f"{index}.toml"), load_brain(f"{index}.toml").name) == (brain, brain.name)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SENTRY,
        SENTRY.replace("\n", "\r\n"),
        SENTRY.replace("\n", "\r"),
        SENTRY.upper(),
        SENTRY.replace(" !", "\t! "),
    ],
)
def test_load_ignores_bom_line_endings_case_and_spacing(working_directory, text):
    assert load_text(working_directory, text) == load_text(working_directory, SENTRY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gunReady", "gunRedy", "rule 1 .*did you mean 'gunReady'"),
        ("->", "=>", "rule 1 .*needs exactly one '->'"),
        ("!lowLife", "!gunReady", "'gunReady' and '!gunReady' conflict"),
        ("choose = ", "choose =\xa0", r"line 1.*choose =\\xa0"),
        ("first", "frist", "choose: .*did you mean 'first'"),
        ("rules", "rule", "did you mean 'rules'"),
        ("40,", "400,", "radar.turret.field: should be less than or equal to 180"),
        ("40,", "90,", "radar: .*over the cap.*cut its range to 276"),
        ('  "gun', '"->",' * 5000 + '"gun', "rules: should have at most 4096"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_error_has_path_location_and_remedy(working_directory, old, new, message):
    with pytest.raises(InputError, match=f"^bot.toml: .*{message}"):
        load_text(working_directory, SENTRY.replace(old, new))


def test_remove_introns_keeps_only_effective_rules():
    padded = arena.Brain.from_rules("-> turnTurretRight", "proximityAlarm -> fire", "-> memoryB", "-> fire")
    pruned = remove_introns(padded, build_population_evaluation(generation := Evolution(SMALL).generation))
    assert pruned.format_genes() == ["-> turnTurretRight", "-> fire"]
    assert measure_holdout_win_rate(padded, generation) == measure_holdout_win_rate(pruned, generation) > (0, 1000)
