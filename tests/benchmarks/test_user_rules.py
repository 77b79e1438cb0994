"""Loading the inputs of `bench --rules` and `--statuses`."""

import numpy as np
import pytest

from arena import Brain, load_brain, load_run
from arena.benchmarks import matching
from arena.benchmarks.matching import load_user_rules
from arena.brains import save_brain
from arena.brains.signals import NOTATION
from classifier import RuleSet

RULE_TEXT = "hungry !tired -> eat\ntired -> !eat\n"
RULES = [[3, 1, 4, 4], [2, 2, 4, 0]]


def write_input(working_directory, name, content):
    if isinstance(content, np.ndarray):
        np.save(working_directory / name, content)
    else:
        (working_directory / name).write_bytes(content.encode())
    return working_directory / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pet.txt", RULE_TEXT),
        ("pet", "\ufeff# a pet\r\n\r\n  hungry, ! tired→eat  # first\r\nTIRED->!Eat"),
        ("pet.txt", "Bits: a, b, c\n!b a -> c\nb -> !c"),
        ("pet.npy", np.array(RULES)),
        ("pet.npy", np.asfortranarray(RULES, ">u4")),
    ],
)
def test_rules_load_from_text_and_npy(working_directory, name, content):
    assert load_user_rules(str(write_input(working_directory, name, content))).rules.tolist() == RULES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("days.txt", "Hungry !tired\r\n\r\n0\ntired, eat\n0x10 # x\n0b11\n4294967295"),
        ("days.npy", np.array([1, 0, 6, 16, 3, 2**32 - 1])),
    ],
)
def test_statuses_load_from_integers_and_bit_names(working_directory, name, content):
    loaded = load_user_rules(
        str(write_input(working_directory, "pet.txt", RULE_TEXT)), write_input(working_directory, name, content)
    )
    assert loaded.statuses.tolist() == [1, 0, 6, 16, 3, 2**32 - 1]


def test_named_statuses_use_bit_remap_of_brain(working_directory):
    save_brain(Brain.from_rules("wallAhead -> back", "shellNear -> fire"), "mine.toml")
    others = [name for name in NOTATION.names if name not in ("shellNear", "wallAhead")]  # one's bit is remapped
    loaded = load_user_rules(
        "mine.toml", write_input(working_directory, "days.txt", "\n".join(["shellNear", "wallAhead", *others]))
    )
    assert RuleSet(loaded.rules).first_match(loaded.statuses).tolist() == [1, 0] + [-1] * len(others)
    assert np.array_equal(load_user_rules("hunter").rules, load_brain("hunter").genes)


def test_run_source_loads_champion_rules(thinktank, working_directory):
    thinktank.get_json("evolve --out my.run --generations 1 --set population=16 --set life=2")
    assert np.array_equal(load_user_rules("my.run").rules, load_run("my.run").champion().genes)


def test_status_batch_samples_entire_input():
    batch = matching.make_status_batch(np.zeros((4096, 4)), np.arange(10**5))
    assert len(set(batch)) == 1024 and 45_000 < batch.mean() < 55_000


@pytest.mark.parametrize(
    ("option", "name", "content", "message"),
    [
        ("--rules", "a.txt", "a -> b\n\na b", "a.txt, line 3 ('a b'): a rule needs exactly one '->'"),
        ("--rules", "a.txt", "# nothing", "a.txt: it holds no rules"),
        ("--rules", "a.txt", "\n".join(f"b{bit} ->" for bit in range(33)), "line 33: 'b32' is one name too many"),
        ("--rules", "a.txt", "bits: tired eat\n!tierd -> eat", "no bit is called 'tierd'; did you mean 'tired'"),
        ("--rules", "a.txt", "hungry and not tired -> eat", "line 1: 'and' cannot be a bit's name"),
        ("--rules", "a.txt", '"cold -> shiver",', "line 1: '\"cold' cannot be a bit's name"),
        ("--rules pet.txt --statuses", "a.txt", "110", "write 0b110, or else 0x6e"),
        ("--rules", "a.npy", np.zeros((2, 3), int), "a.npy: rules must have the shape (n, 4)"),
        ("--rules", "a.npy", np.full((2, 4), 0.5), "a.npy: rules must be integers"),
        ("--rules", "a.npy", np.array([{}]), "a.npy: expected a complete numeric array"),
        ("--rules", "a.npy", "", "a.npy: expected a complete numeric array"),
        ("--rules pet.txt --statuses", "a.txt", "1\nhungy", "line 2 ('hungy'): no bit is called 'hungy'; did you"),
        ("--rules pet.txt --statuses", "a.txt", "4294967296", "write one number below 2**32"),
        ("--rules pet.txt --statuses", "a.txt", "0101", "write one number below 2**32"),
        ("--rules pet.txt --statuses", "a.txt", "", "a.txt: it holds no statuses"),
        ("--rules pet.txt --statuses", "a.npy", np.array([-1]), "a.npy: statuses must be integers"),
        ("--rules pet.txt --statuses", "a.npy", np.ones((2, 3), int), "it holds an array of shape (2, 3)"),
        ("--statuses", "a.txt", "1", "--statuses requires --rules"),
        ("--quick --slow --rules", "a.txt", RULE_TEXT, "give one of them"),
    ],
)
def test_invalid_input_is_rejected(thinktank, working_directory, option, name, content, message):
    write_input(working_directory, "pet.txt", RULE_TEXT)
    write_input(working_directory, name, content)
    assert message in thinktank.get_error(f"bench {option} {name}")
