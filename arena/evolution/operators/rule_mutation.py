"""Generation and mutation of rules by macro actions (`vocabulary=words`): whole tread or turret commands, not bits.

The operators encode no tactics, only the tank's structure: it is left-right symmetric, and turret sensors matter more
to the gun than to the treads. `rules` is a gene buffer that holds `length` rules, and `rule` is one row of shape (4,).
`readable` and `writable` are the masks of the signals that new conditions and new actions may use.
"""

import re

import numpy as np

from arena.brains import signals
from arena.brains.signals import CALL, FIRE, MACRO_ACTIONS, MEMORY_A, SENSOR_SIGNALS, TREAD_MASK, TURRET_MASK
from arena.evolution.operators.gene_rows import keep_bits, move_row, resize_range, sample_late_index
from classifier.jit import BitArray, RngState, RuleArray, cold, inline
from classifier.jit.intrinsics import iter_set_bits
from classifier.jit.rng import random_int, random_set_bit
from classifier.matching import ACTION_MASK, ACTION_VALUE, CONDITION_MASK, CONDITION_VALUE

BLANK_RULE = -1  # the `source` for which `insert_rule` inserts a rule of zeros

# Sampling tables, in which an entry's weight is its number of repeats. Team-only entries come last, so that they can
# be excluded. An action is a (mask, value) row, and a signal group is a mask.
_TREAD_ACTIONS = np.array(
    [MACRO_ACTIONS[name] for name in ("forward", "forward", "forward", "back", "back", "halt")]
    + [MACRO_ACTIONS[f"{verb}{side}"] for verb in ("veer", "veer", "spin", "back") for side in ("Left", "Right")]
)
_TURRET_ACTIONS = np.array([MACRO_ACTIONS[name] for name in ("aimLeft", "aimRight") * 3 + ("holdAim",) * 2])
_ACTIONS = np.array(
    [*_TREAD_ACTIONS, *_TURRET_ACTIONS, *[(FIRE, FIRE)] * 3, (FIRE, 0), (MEMORY_A, MEMORY_A), (MEMORY_A, 0)]
    + [(CALL, CALL)] * 2
)
_AIMING_SIGNALS = signals.TURRET_RADAR | signals.GUNSIGHT_MASK
_TEAM_SIGNALS = signals.TEAM_SENSOR_MASK
_RADIO_SIGNALS = SENSOR_SIGNALS["radio"]
_TURRET_GROUPS = np.array(
    [signals.GUNSIGHT_MASK] * 3
    + [_AIMING_SIGNALS, _AIMING_SIGNALS | signals.GUN_READY | signals.TURRET_OFF_LEFT | signals.TURRET_OFF_RIGHT]
    + [SENSOR_SIGNALS["safety"]] * 2
)
_CHASSIS_GROUPS = np.array(
    [signals.WHISKER_MASK] * 3
    + [group for group in SENSOR_SIGNALS.values() if not group & (_AIMING_SIGNALS | _TEAM_SIGNALS)] * 2
    + [signals.CHASSIS_RADAR, signals.BUMP_FRONT | signals.BUMP_BACK, signals.HIT_MASK]
    + [signals.COIN | signals.GUN_READY | signals.LOW_LIFE | MEMORY_A]
    + [SENSOR_SIGNALS["beacon"], _RADIO_SIGNALS] * 2
)
_ADD, _ADD_COMPOUND, _SPECIALIZE, _DELETE, _MOVE = range(5)  # operators on the list
_REPLACE_ACTION, _ADD_ACTION, _REMOVE_ACTION, _ADD_CONDITION, _REMOVE_CONDITION, _REPLACE_CONDITION = range(5, 11)
_OPERATOR_TABLE = np.repeat(np.arange(11), [11, 4, 4, 6, 2, 4, 2, 2, 4, 2, 2])
_POINT_OPERATOR_TABLE = _OPERATOR_TABLE[_OPERATOR_TABLE >= _REPLACE_ACTION]

_OPPOSITE_SIDE = {"Left": "Right", "Right": "Left"}
_MIRROR_NAMES = [re.sub("Left|Right", lambda side: _OPPOSITE_SIDE[side[0]], name) for name in signals.SIGNAL_NAMES]
_MIRROR_BITS = np.array([1 << signals.SIGNAL_NAMES.index(name) for name in _MIRROR_NAMES])
_INITIAL_LENGTH = 5
# Bloat control: between these lengths, each further rule adds 1 / _BLOAT_DIVISOR to the chance of a forced deletion.
_BLOAT_START, _BLOAT_STOP = 4, 22
_BLOAT_DIVISOR = 40
_MAX_ATTEMPTS = 40  # of rejection sampling


@inline
def mirror_signals(mask: int) -> int:
    """Return the signal `mask` with left and right exchanged."""
    mirrored = 0
    for bit_index in iter_set_bits(mask):
        mirrored |= _MIRROR_BITS[bit_index]
    return mirrored


@inline
def mirror_rule(rule: RuleArray, target: RuleArray) -> None:
    """Write the left-right mirror image of `rule` to `target`, which may be the same row."""
    for column in range(4):
        target[column] = mirror_signals(rule[column])


@inline
def is_asymmetric(rule: RuleArray) -> bool:
    """Return whether the condition of `rule` differs from its mirror image."""
    mask, value = rule[CONDITION_MASK], rule[CONDITION_VALUE]
    return bool(mirror_signals(mask) != mask or mirror_signals(value) != value)


@inline
def _find_mirror_rule(rules: RuleArray, length: int, index: int) -> int:
    """Return the index of the first other rule that is the mirror image of rule `index`, or -1."""
    for other in range(length):
        is_match = other != index
        for column in range(4):
            is_match &= rules[other, column] == mirror_signals(rules[index, column])
        if is_match:
            return other
    return -1


@inline
def _sample_signal_group(rng: RngState, groups: BitArray, readable: int) -> int:
    """Return the `readable` part of a random one of `groups`, or all of `readable` if every attempt is empty."""
    group_count = len(groups)
    # The team-only groups come last. Exclude them if no team signal is readable.
    while groups[group_count - 1] & _TEAM_SIGNALS and not readable & _TEAM_SIGNALS:
        group_count -= 1
    for _ in range(_MAX_ATTEMPTS):
        group = groups[random_int(rng, group_count)] & readable
        if group:
            return int(group)
    return readable


@cold
def _add_condition(rng: RngState, rule: RuleArray, readable: int) -> None:
    """Make `rule` test one more `readable` signal: with probability 4/5, one that relates to the part it drives."""
    if random_int(rng, 5):
        groups = _CHASSIS_GROUPS if rule[ACTION_MASK] & TREAD_MASK else _TURRET_GROUPS
        readable = _sample_signal_group(rng, groups, readable)
    signal = random_set_bit(rng, readable & ~rule[CONDITION_MASK])
    rule[CONDITION_MASK] |= signal
    rule[CONDITION_VALUE] |= signal if random_int(rng, 3) else 0  # 2 in 3 require the signal to be set


@inline
def _set_action(rule: RuleArray, action: BitArray) -> None:
    """Merge the (mask, value) pair `action` into `rule`, overwriting the bits under its mask."""
    rule[ACTION_MASK] |= action[0]
    rule[ACTION_VALUE] = (rule[ACTION_VALUE] & ~action[0]) | action[1]


@inline
def _sample_action_index(rng: RngState, writable: int) -> int:
    """Return the index of a random row of `_ACTIONS` whose mask overlaps `writable`."""
    action_count = len(_ACTIONS)
    # Each row is (mask, value), and the CALL rows come last. Exclude them if CALL is not writable.
    while _ACTIONS[action_count - 1, 0] == CALL and not writable & CALL:
        action_count -= 1
    while True:
        index = random_int(rng, action_count)
        if _ACTIONS[index, 0] & writable:
            return index


@cold
def _add_action(rng: RngState, rule: RuleArray, replaces: bool, writable: int) -> None:
    """Give `rule` a `writable` action: one that overwrites its own if `replaces`, else usually one of its module."""
    mask = rule[ACTION_MASK]
    action = _ACTIONS[_sample_action_index(rng, writable)]
    for _ in range(_MAX_ATTEMPTS if mask else 0):
        # `action` is (mask, value). Treads are one module; memory and calls suit both, and 1 in 8 may cross over.
        is_same_module = (action[0] == TREAD_MASK) == ((mask & TREAD_MASK) != 0)
        is_compatible = is_same_module or action[0] in (MEMORY_A, CALL) or random_int(rng, 8) == 0
        if (action[0] & mask) != 0 if replaces else is_compatible:
            break
        action = _ACTIONS[_sample_action_index(rng, writable)]
    _set_action(rule, action)


@inline
def set_default_actions(rng: RngState, rule: RuleArray, writable: int) -> None:
    """Give `rule` a random tread action and a random turret action, each only if it is `writable`."""
    if writable & TREAD_MASK:
        _set_action(rule, _TREAD_ACTIONS[random_int(rng, len(_TREAD_ACTIONS))])
    if writable & TURRET_MASK:
        _set_action(rule, _TURRET_ACTIONS[random_int(rng, len(_TURRET_ACTIONS))])


@inline
def sample_condition_count(rng: RngState) -> int:
    """Return a new rule's number of conditions, drawn from `rng`: 0, 1 or 2, with probabilities 0.1, 0.7 and 0.2."""
    decile = random_int(rng, 10)
    return 0 if decile == 0 else 1 if decile < 8 else 2


@cold
def randomize_macro_rule(rng: RngState, rule: RuleArray, condition_count: int, readable: int, writable: int) -> None:
    """Give the blank `rule` one or two `writable` actions, and up to `condition_count` `readable` conditions."""
    for _ in range(1 if random_int(rng, 3) else 2):
        _add_action(rng, rule, False, writable)
    for _ in range(condition_count):
        _add_condition(rng, rule, readable)


@inline
def specialize_rule(rng: RngState, rule: RuleArray, readable: int, writable: int) -> None:
    """Add a `readable` condition to `rule`, and replace one of its actions with a `writable` one."""
    _add_condition(rng, rule, readable)
    _add_action(rng, rule, True, writable)


@inline
def sample_point_operator(rng: RngState) -> int:
    """Return an operator for `mutate_rule`, drawn from `rng`."""
    return int(_POINT_OPERATOR_TABLE[random_int(rng, len(_POINT_OPERATOR_TABLE))])


@cold
def mutate_rule(rng: RngState, rule: RuleArray, operator: int, readable: int, writable: int) -> None:
    """Add, remove or replace one `readable` condition or `writable` action of `rule`, as `operator` selects.

    A rule that is left with no action gets a new one.
    """
    if operator == _REMOVE_ACTION:
        bit = random_set_bit(rng, rule[ACTION_MASK])
        keep_bits(rule, ACTION_MASK, ~(TREAD_MASK if bit & TREAD_MASK else TURRET_MASK if bit & TURRET_MASK else bit))
    if operator in (_REPLACE_ACTION, _ADD_ACTION) or not rule[ACTION_MASK]:
        _add_action(rng, rule, operator == _REPLACE_ACTION, writable)
    if operator in (_REMOVE_CONDITION, _REPLACE_CONDITION):
        keep_bits(rule, CONDITION_MASK, ~random_set_bit(rng, rule[CONDITION_MASK]))
    if operator in (_ADD_CONDITION, _REPLACE_CONDITION):
        _add_condition(rng, rule, readable)


@cold
def insert_rule(rng: RngState, rules: RuleArray, length: int, source: int, index: int) -> tuple[int, int]:
    """Insert a copy of rule `source`, or a `BLANK_RULE`, at `index` of `rules[:length]`.

    A full buffer first loses a random rule. Returns the new length and the final index of the inserted rule.
    """
    rule = rules[max(source, 0)]
    values = (rule[0], rule[1], rule[2], rule[3]) if source != BLANK_RULE else (0, 0, 0, 0)
    if length == len(rules):
        evicted = random_int(rng, length)
        length = resize_range(rules, length, evicted, evicted + 1, 0)
        index -= evicted < index
    length = resize_range(rules, length, index, index, 1)
    for column in range(4):
        rules[index, column] = values[column]
    return length, index


@inline
def _insert_mirror_rule(rng: RngState, rules: RuleArray, length: int, index: int) -> int:
    """Insert the mirror image of rule `index` after it, if it is asymmetric. Returns the new length."""
    if is_asymmetric(rules[index]):
        length, index = insert_rule(rng, rules, length, index, index + 1)
        mirror_rule(rules[index], rules[index])
    return length


@cold
def _add_rule(rng: RngState, rules: RuleArray, length: int, readable: int, writable: int) -> int:
    """Insert a random rule, and with probability 1/2 its mirror image. Returns the new length."""
    condition_count = sample_condition_count(rng)
    index = sample_late_index(rng, length + 1) if condition_count else 0  # a default must not override other rules
    length, index = insert_rule(rng, rules, length, BLANK_RULE, index)
    randomize_macro_rule(rng, rules[index], condition_count, readable, writable)
    return _insert_mirror_rule(rng, rules, length, index) if random_int(rng, 2) else length


@inline
def _add_latch_rules(rng: RngState, rules: RuleArray, length: int, readable: int) -> int:
    """Insert three rules that latch a tread action in a memory bit: clear, start and hold. Returns the new length.

    One signal starts the action, and it continues while another signal of the same group is set.
    """
    action = _TREAD_ACTIONS[random_int(rng, len(_TREAD_ACTIONS))]
    group = _sample_signal_group(rng, _CHASSIS_GROUPS, readable)
    memory_bit = MEMORY_A << random_int(rng, 2)
    length, _ = insert_rule(rng, rules, length, BLANK_RULE, 0)
    rules[0, ACTION_MASK] = memory_bit
    index = max(sample_late_index(rng, length + 1), 1)
    # The hold rule and then the start rule. Both perform the action and set the memory bit.
    for condition in random_set_bit(rng, group) | memory_bit, random_set_bit(rng, group):
        length, index = insert_rule(rng, rules, length, BLANK_RULE, index)
        rules[index, CONDITION_MASK] = rules[index, CONDITION_VALUE] = condition
        rules[index, ACTION_MASK], rules[index, ACTION_VALUE] = action[0] | memory_bit, action[1] | memory_bit
    return length


@inline
def _add_radio_rules(rng: RngState, rules: RuleArray, length: int, readable: int) -> int:
    """Insert a rule that calls and a mirrored pair that responds, as neither is useful alone. Returns the new length.

    A random signal triggers the call. A tank responds only while every signal of that group is clear.
    """
    groups = _TURRET_GROUPS if random_int(rng, 2) else _CHASSIS_GROUPS
    group = _sample_signal_group(rng, groups, readable & ~_TEAM_SIGNALS)
    length, index = insert_rule(rng, rules, length, BLANK_RULE, length)
    rules[index, CONDITION_MASK] = rules[index, CONDITION_VALUE] = random_set_bit(rng, group)
    rules[index, ACTION_MASK] = rules[index, ACTION_VALUE] = CALL
    length, index = insert_rule(rng, rules, length, BLANK_RULE, random_int(rng, length))
    rules[index, CONDITION_MASK] = _RADIO_SIGNALS | group
    rules[index, CONDITION_VALUE] = random_set_bit(rng, _RADIO_SIGNALS)
    _set_action(rules[index], _TREAD_ACTIONS[random_int(rng, len(_TREAD_ACTIONS))])
    return _insert_mirror_rule(rng, rules, length, index)


@cold
def mutate_macro_rules(rng: RngState, rules: RuleArray, length: int, readable: int, writable: int) -> int:
    """Apply one random operator to `rules[:length]`, with `readable` and `writable` signals. Returns the new length."""
    operator = _OPERATOR_TABLE[random_int(rng, len(_OPERATOR_TABLE))]
    index = random_int(rng, length)
    # Bloat control: the longer the list, the likelier a forced deletion.
    if _BLOAT_START + random_int(rng, _BLOAT_DIVISOR) < min(length, _BLOAT_STOP):
        operator = _DELETE
    if operator == _ADD_COMPOUND and 0 < length <= len(rules) - 3:
        if writable & CALL and random_int(rng, 2):
            return _add_radio_rules(rng, rules, length, readable)
        return _add_latch_rules(rng, rules, length, readable)
    if operator in (_ADD, _ADD_COMPOUND) or length == 0:
        return _add_rule(rng, rules, length, readable, writable)
    if operator == _SPECIALIZE:
        length, index = insert_rule(rng, rules, length, index, index + 1)
        specialize_rule(rng, rules[index], readable, writable)
        return length if random_int(rng, 4) else _insert_mirror_rule(rng, rules, length, index)
    if operator == _DELETE:
        return resize_range(rules, length, index, index + 1, 0)
    if operator == _MOVE:
        move_row(rules, index, random_int(rng, length))
        return length
    mirror_index = _find_mirror_rule(rules, length, index)
    mutate_rule(rng, rules[index], operator, readable, writable)
    if mirror_index >= 0 and random_int(rng, 3):
        mirror_rule(rules[index], rules[mirror_index])
    return length


@inline
def generate_macro_rules(rng: RngState, rules: RuleArray, readable: int, writable: int) -> int:
    """Fill `rules` with a default tread rule and a default turret rule, and grow the list by mutation.

    The mutations use `readable` and `writable` signals. Returns the length.
    """
    length = 0
    for index in range(min(2, len(rules))):
        length, _ = insert_rule(rng, rules, length, BLANK_RULE, index)
        set_default_actions(rng, rules[index], TURRET_MASK if index else TREAD_MASK)
    while length < min(_INITIAL_LENGTH, len(rules)):
        length = mutate_macro_rules(rng, rules, length, readable, writable)
    return length
