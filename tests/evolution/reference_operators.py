"""Slow, obvious reference implementations of the variation operators. They share only the order of random draws.

A rule brain is a list of [condition mask, condition value, action mask, action value], and a tree is nested nodes.
Every optional sensor is disabled, so no genome needs a bit remap.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import zip_longest

from tests.classifier.reference import ReferenceRng

CONTROLS = ["Sequence", "ReactiveSequence", "Fallback", "ReactiveFallback", "RandomFallback", "ReactiveParallel"]
CONDITIONALS = {"IfThenElse": "Sequence", "WhileDoElse": "ReactiveSequence"}
ALL_CONTROLS = [*CONTROLS, *CONDITIONALS, "Parallel", "SequenceWithMemory", "Layers"]
TIMED_TAGS = ["Do", "After", "Sleep", "Timeout", "Delay", "Cooldown"]
MAX_DEPTH = 8
MAX_AREA = 60_000


def make_mask(*bit_indices):
    return sum(2**index for index in bit_indices)


TREADS, TURRET, FIRE, MEMORY_A, MEMORY_B = 15, 48, 64, 128, 256
TREAD_ACTIONS = [(TREADS, value) for value in (3, 3, 3, 12, 12, 0, 2, 1, 2, 1, 6, 9, 8, 4)]
TURRET_ACTIONS = [(TURRET, value) for value in (16, 32, 16, 32, 16, 32, 0, 0)]
ACTIONS = [*TREAD_ACTIONS, *TURRET_ACTIONS, *[(FIRE, FIRE)] * 3, (FIRE, 0), (MEMORY_A, MEMORY_A), (MEMORY_A, 0)]
CHASSIS_RADAR, TURRET_RADAR = make_mask(13, 14, 15), make_mask(16, 17, 18)
# Each 0 is the group of a disabled sensor.
TURRET_GROUPS = [0, 0, 0, TURRET_RADAR, TURRET_RADAR | make_mask(9, 28, 29)]
CHASSIS_GROUPS = [make_mask(10, 11, 12)] * 3 + [0] * 8
CHASSIS_GROUPS += [CHASSIS_RADAR, make_mask(26, 27), make_mask(22, 23, 24, 25), make_mask(7, 9, 30, 31)]
MIRROR_PAIRS = [(0, 1), (2, 3), (4, 5), (10, 12), (13, 14), (16, 17), (20, 21), (23, 24), (28, 29)]

BIT_OPERATORS = {"insert": 4, "duplicate": 1, "delete": 4, "swap": 1, "condition": 3, "action": 4}
POINT_OPERATORS = {"replace_action": 4, "add_action": 2, "remove_action": 2}
POINT_OPERATORS |= {"add_condition": 4, "remove_condition": 2, "replace_condition": 2}
MACRO_OPERATORS = {"add": 11, "latch": 4, "specialize": 4, "delete": 6, "move": 2} | POINT_OPERATORS
TREE_OPERATORS = {"add": 15, "specialize": 4, "layer": 7, "branch": 3, "move": 2, "duration": 5, "point": 14}


class Rng(ReferenceRng):
    def choose_item(self, items):
        return items[self.random_int(len(items))]

    def choose_weighted(self, weights):
        return self.choose_item([key for key, weight in weights.items() for _ in range(weight)])

    def sample_pattern(self, allowed, count):
        """Return [mask, value] for up to `count` of the `allowed` bits."""
        mask = sum({self.random_set_bit(allowed) for _ in range(count)})
        return [mask, mask & (self.next_u63() | self.next_u63())]

    def sample_late_index(self, stop):
        return max(self.random_int(stop), self.random_int(stop))


@dataclass
class Node:
    tag: str
    parameter: int = 0
    mask: int = 0
    pattern: int = 0
    children: list = field(default_factory=list)

    def list_nodes(self, parent=None, depth=0):
        """Return (node, parent, depth) for each node in preorder."""
        return [(self, parent, depth), *(item for child in self.children for item in child.list_nodes(self, depth + 1))]

    def __len__(self):
        return len(self.list_nodes())

    def get_height(self):
        return max(depth for _, _, depth in self.list_nodes())

    def get_child_index(self, child):
        return [other is child for other in self.children].index(True)

    def get_layer_index(self, row):
        """Return the index of the child that contains preorder `row`. Row 0 maps to the first child."""
        return [0, *(index for index, child in enumerate(self.children) for _ in range(len(child)))][row]

    def replace_with(self, other):
        vars(self).update(vars(other))


@dataclass
class Genome:
    genes: list | Node
    cones: list  # (field, range) of the chassis and of the turret
    lineage_id: int


def get_masks(settings, is_tree):
    """Return the readable mask and the writable mask."""
    radar = {"both": CHASSIS_RADAR | TURRET_RADAR, "chassis": CHASSIS_RADAR, "turret": TURRET_RADAR, "none": 0}
    readable = make_mask(*range(9, 13), *range(22, 32)) | radar[settings.radar]
    readable |= (127 if settings.actions == "latched" else 0) | (0 if is_tree else MEMORY_A | MEMORY_B)
    return readable, 127 if settings.brain == "trees" else 511


def compute_max_range(angle):
    return math.sqrt(MAX_AREA / (angle * (math.pi / 360)))


def sample_cone(rng):
    angle = 6 + rng.random_int(175)
    return angle, 40 + rng.random_int(int(min(800, compute_max_range(angle))) - 40)


def perturb_value(rng, value, low, high):
    factor = 1.1 + 0.4 * rng.random_float()
    return min(max(math.floor(rng.choose_item([value / factor, value * factor]) + 0.5), low), high)


def mutate_cone(rng, settings, angle, cone_range):
    is_capped = settings.radar_limit == "capped"
    if rng.random_int(2):
        angle = perturb_value(rng, angle, 6, 180)
        return angle, min(cone_range, int(compute_max_range(angle))) if is_capped else cone_range
    cone_range = perturb_value(rng, cone_range, 40, 800)
    return min(angle, int(MAX_AREA / (math.pi / 360 * cone_range**2))) if is_capped else angle, cone_range


def sample_bit_rule(rng, settings, masks):
    condition = rng.sample_pattern(masks[0], rng.random_int(settings.conditions + 1))
    return condition + rng.sample_pattern(masks[1], 1 + rng.random_int(2))


def mutate_pattern(rng, mask, value, allowed):
    operator = rng.choose_item(["add", "remove", "invert"])
    if operator == "add" or not mask:
        bit, bit_value = rng.sample_pattern(allowed & ~mask, 1)
        return mask | bit, value | bit_value
    bit = rng.random_set_bit(mask)
    return (mask & ~bit, value & ~bit) if operator == "remove" else (mask, value ^ bit)


def mutate_bit_rules(rng, settings, rules, capacity, masks):
    operator = rng.choose_weighted(BIT_OPERATORS)
    if not rules:
        operator = "insert"
    elif len(rules) == {"insert": capacity, "duplicate": capacity, "delete": 1, "swap": 1}.get(operator):
        operator = "action"
    index = rng.random_int(len(rules) + (operator == "insert"))
    if operator == "insert":
        rules.insert(index, sample_bit_rule(rng, settings, masks))
    elif operator == "duplicate":
        rules.insert(index, list(rules[index]))
    elif operator == "delete":
        del rules[index]
    elif operator == "swap":
        other = rng.choose_item([*range(index + 1, len(rules)), *range(index)])
        rules[index], rules[other] = rules[other], rules[index]
    elif operator == "condition":
        rules[index][:2] = mutate_pattern(rng, *rules[index][:2], masks[0])
    else:
        rules[index][2:] = mutate_pattern(rng, *rules[index][2:], masks[1])


def mirror_rule(rule):
    opposite = dict(MIRROR_PAIRS) | {right: left for left, right in MIRROR_PAIRS}
    return [make_mask(*(opposite.get(index, index) for index in range(32) if word >> index & 1)) for word in rule]


def is_asymmetric(rule):
    return mirror_rule(rule)[:2] != rule[:2]


def sample_group(rng, groups, readable):
    return next(filter(None, (rng.choose_item(groups) & readable for _ in range(40))), readable)


def add_condition(rng, rule, readable):
    if rng.random_int(5):
        readable = sample_group(rng, CHASSIS_GROUPS if rule[2] & TREADS else TURRET_GROUPS, readable)
    bit = rng.random_set_bit(readable & ~rule[0])
    rule[:2] = rule[0] | bit, rule[1] | rng.choose_item([0, bit, bit])


def set_action(rule, action):
    rule[2:] = rule[2] | action[0], rule[3] & ~action[0] | action[1]


def sample_action(rng, writable):
    while not (action := rng.choose_item(ACTIONS))[0] & writable:
        pass
    return action


def add_action(rng, rule, writable, replaces=False):
    action = sample_action(rng, writable)
    for _ in range(40 if rule[2] else 0):
        is_same_module = (action[0] == TREADS) == bool(rule[2] & TREADS)
        is_compatible = is_same_module or action[0] == MEMORY_A or rng.random_int(8) == 0
        if action[0] & rule[2] if replaces else is_compatible:
            break
        action = sample_action(rng, writable)
    set_action(rule, action)


def sample_condition_count(rng):
    return rng.choose_weighted({0: 1, 1: 7, 2: 2})


def sample_macro_rule(rng, condition_count, masks):
    rule = [0, 0, 0, 0]
    for _ in range(rng.choose_item([2, 1, 1])):
        add_action(rng, rule, masks[1])
    for _ in range(condition_count):
        add_condition(rng, rule, masks[0])
    return rule


def specialize_rule(rng, rule, masks):
    add_condition(rng, rule, masks[0])
    add_action(rng, rule, masks[1], replaces=True)
    return rule


def mutate_rule(rng, rule, operator, masks):
    if operator == "remove_action":
        bit = rng.random_set_bit(rule[2])
        removed = next((group for group in (TREADS, TURRET) if group & bit), bit)
        rule[2:] = rule[2] & ~removed, rule[3] & ~removed
    if operator in ("replace_action", "add_action") or not rule[2]:
        add_action(rng, rule, masks[1], replaces=operator == "replace_action")
    if operator in ("remove_condition", "replace_condition"):
        bit = rng.random_set_bit(rule[0])
        rule[:2] = rule[0] & ~bit, rule[1] & ~bit
    if operator in ("add_condition", "replace_condition"):
        add_condition(rng, rule, masks[0])


def insert_rule(rng, rules, capacity, index, rule):
    """Return the final index of `rule`."""
    if len(rules) == capacity:
        evicted = rng.random_int(capacity)
        del rules[evicted]
        index -= evicted < index
    rules.insert(index, list(rule))
    return index


def insert_mirror_rule(rng, rules, capacity, index):
    if is_asymmetric(rules[index]):
        insert_rule(rng, rules, capacity, index + 1, mirror_rule(rules[index]))


def add_latch_rules(rng, rules, readable):
    mask, value = rng.choose_item(TREAD_ACTIONS)
    group = sample_group(rng, CHASSIS_GROUPS, readable)
    memory = rng.choose_item([MEMORY_A, MEMORY_B])
    rules.insert(0, [0, 0, memory, 0])
    index = max(rng.sample_late_index(len(rules) + 1), 1)
    hold, start = rng.random_set_bit(group) | memory, rng.random_set_bit(group)
    rules[index:index] = [[condition, condition, mask | memory, value | memory] for condition in (start, hold)]


def mutate_macro_rules(rng, rules, capacity, masks):
    operator = rng.choose_weighted(MACRO_OPERATORS)
    index = rng.random_int(len(rules))
    if rng.random_int(40) < min(len(rules), 22) - 4:
        operator = "delete"
    if operator == "latch" and 0 < len(rules) <= capacity - 3:
        add_latch_rules(rng, rules, masks[0])
    elif operator in ("add", "latch") or not rules:
        condition_count = sample_condition_count(rng)
        index = insert_rule(rng, rules, capacity, rng.sample_late_index(len(rules) + 1) if condition_count else 0, [])
        rules[index] = sample_macro_rule(rng, condition_count, masks)
        if rng.random_int(2):
            insert_mirror_rule(rng, rules, capacity, index)
    elif operator == "specialize":
        index = insert_rule(rng, rules, capacity, index + 1, rules[index])
        specialize_rule(rng, rules[index], masks)
        if rng.random_int(4) == 0:
            insert_mirror_rule(rng, rules, capacity, index)
    elif operator == "delete":
        del rules[index]
    elif operator == "move":
        rules.insert(rng.random_int(len(rules)), rules.pop(index))
    else:
        mirrors = [other for other, rule in enumerate(rules) if other != index and rule == mirror_rule(rules[index])]
        mutate_rule(rng, rules[index], operator, masks)
        if mirrors and rng.random_int(3):
            rules[mirrors[0]] = mirror_rule(rules[index])


def generate_macro_rules(rng, capacity, masks):
    rules = [[0, 0, *rng.choose_item(actions)] for actions in (TREAD_ACTIONS, TURRET_ACTIONS)[:capacity]]
    while len(rules) < min(5, capacity):
        mutate_macro_rules(rng, rules, capacity, masks)
    return rules


def sample_duration(rng):
    return rng.choose_item(range(100, 701, 50))


def sample_optional_duration(rng):
    return 0 if rng.random_int(3) else sample_duration(rng)


def mutate_duration(rng, node):
    node.parameter = min(max(int((node.parameter + 30) * (0.5 + 1.3 * rng.random_float())) - 30, 0), 3_600_000)


def make_rule_nodes(rule, duration):
    return [Node("If", 0, *rule[:2]), Node("Do", duration, *rule[2:])]


def remove_layer(rng, root):
    index = root.get_layer_index(rng.random_int(len(root)))
    if len(root.children) > 1:
        del root.children[index]


def add_layer(rng, root, capacity, masks):
    if len(root) + 3 > capacity:
        remove_layer(rng, root)
    rule = sample_macro_rule(rng, sample_condition_count(rng), masks)
    row = rng.sample_late_index(len(root) + 2) if rule[0] else 0
    index = root.get_layer_index(row) if row < len(root) else len(root.children)
    duration = sample_optional_duration(rng)
    for added in [rule, mirror_rule(rule)] if rng.random_int(2) and is_asymmetric(rule) else [rule]:
        layer = Node("Sequence", children=make_rule_nodes(added, duration)) if added[0] else Node("Do", 0, *added[2:])
        if len(root) + len(layer) <= capacity:
            root.children.insert(index, layer)


def mutate_action(rng, operator, action, parent, free_count, masks):
    index = parent.get_child_index(action)
    is_guarded = index > 0 and parent.children[index - 1].tag == "If"
    guard = parent.children[index - 1] if is_guarded else Node("If")
    if operator == "duration" and not action.parameter:
        action.parameter = [0, sample_duration(rng)][is_guarded]
    elif operator == "duration" and rng.random_int(4):
        mutate_duration(rng, action)
    elif operator == "duration":
        action.parameter = 0
    elif operator == "specialize" and is_guarded and free_count >= 2:
        rule = specialize_rule(rng, [0, 0, action.mask, action.pattern], masks)
        parent.children[index + 1 : index + 1] = make_rule_nodes(rule, sample_optional_duration(rng))
    else:
        rule = [guard.mask, guard.pattern, action.mask, action.pattern]
        mutate_rule(rng, rule, rng.choose_weighted(POINT_OPERATORS), masks)
        guard.mask, guard.pattern, action.mask, action.pattern = rule


def mutate_timing(rng, root):
    nodes = [node for node, _, _ in root.list_nodes()]
    start = rng.random_int(len(nodes))
    rng.next_u63()
    if timed_nodes := [node for node in nodes[start:] + nodes[:start] if node.tag in TIMED_TAGS]:
        mutate_duration(rng, timed_nodes[0])


def mutate_tree(rng, root, capacity, masks):
    operator = rng.choose_weighted(TREE_OPERATORS)
    remaining = root.list_nodes()[1 + rng.random_int(len(root) - 1) :]
    actions = [(node, parent) for node, parent, _ in remaining if node.tag == "Do"]
    if root.tag not in ALL_CONTROLS:
        if len(root) < capacity and root.get_height() < MAX_DEPTH:
            root.replace_with(Node("Layers", children=[deepcopy(root)]))
    elif operator == "layer":
        remove_layer(rng, root)
    elif operator == "branch":
        node, parent, _ = remaining[0]
        if len(parent.children) > 1:
            del parent.children[parent.get_child_index(node)]
        elif parent is not root:
            parent.replace_with(node)
    elif operator == "move":
        index = root.get_layer_index(rng.random_int(len(root)))
        root.children.insert(index + 1, root.children.pop(index))
    elif operator == "add" or not actions:
        add_layer(rng, root, capacity, masks)
    else:
        mutate_action(rng, operator, *actions[0], capacity - len(root), masks)


def generate_tree(rng, capacity, masks):
    default = Node("Do", 0, TREADS | TURRET, rng.choose_item(TREAD_ACTIONS)[1] | rng.choose_item(TURRET_ACTIONS)[1])
    root = Node("Layers", children=[default]) if capacity > 1 else default
    while len(root) < min(11, capacity - 3):
        add_layer(rng, root, capacity, masks)
    return root


def repair_tree(root):
    for node, _, _ in root.list_nodes():
        if node.tag.endswith("Parallel"):
            node.parameter = min(node.parameter, len(node.children))
            node.mask = min(node.mask, len(node.children))
        if node.tag in CONDITIONALS and len(node.children) not in (2, 3):
            node.tag = CONDITIONALS[node.tag]


def cross_lists(rng, method, items_a, items_b, capacity, get_size):
    pairs = list(zip_longest(items_a, items_b))
    cuts = rng.random_int(len(pairs) + 1), rng.random_int(len(pairs) + 1) if method == "two-point" else len(pairs)
    result = []
    for index, pair in enumerate(pairs):
        item = pair[rng.random_int(2) if method == "uniform" else index in range(*sorted(cuts))]
        if item is not None and sum(map(get_size, [*result, item])) <= capacity:
            result.append(item)
    return result or items_a


def cross_rules(rng, method, rules, donor, capacity):
    if method == "subtree":
        index = rng.random_int(len(rules))
        rules[index] = rng.choose_item(donor)
    else:
        rules[:] = cross_lists(rng, method, rules, donor, capacity, lambda rule: 1)


def cross_trees(rng, method, root, donor, capacity):
    if method == "subtree":
        node, _, depth = rng.choose_item(root.list_nodes())
        branch, _, _ = rng.choose_item(donor.list_nodes())
        if depth > 0 and len(root) - len(node) + len(branch) <= capacity and depth + branch.get_height() <= MAX_DEPTH:
            node.replace_with(branch)
    elif root.tag in ALL_CONTROLS:
        root.children = cross_lists(rng, method, root.children, donor.children, capacity - 1, len)
    repair_tree(root)


def make_founder(rng, settings, lineage_id):
    masks = get_masks(settings, settings.brain == "trees")
    if settings.brain == "trees":
        genes = generate_tree(rng, settings.max_rules, masks)
    elif settings.vocabulary == "words":
        genes = generate_macro_rules(rng, settings.max_rules, masks)
    else:
        genes = [sample_bit_rule(rng, settings, masks) for _ in range(min(12, settings.max_rules))]
    return Genome(genes, [sample_cone(rng), sample_cone(rng)], lineage_id)


def sample_mutation_count(rng, settings):
    if rng.random_float() >= settings.mutation_rate:
        return 0
    if (settings.brain, settings.vocabulary) == ("rules", "bits"):
        return settings.mutations
    count = 1
    while rng.random_int(settings.mutations):
        count += 1
    return count


def make_child(rng, settings, parent_a, parent_b=None):
    child = deepcopy(parent_a)
    capacity = max(settings.max_rules, len(child.genes))
    is_tree = isinstance(child.genes, Node)
    masks = get_masks(settings, is_tree)
    if parent_b and type(parent_b.genes) is type(child.genes) and child.genes and parent_b.genes:
        cross = cross_trees if is_tree else cross_rules
        cross(rng, settings.crossover, child.genes, deepcopy(parent_b.genes), capacity)
    is_timing_only = is_tree and settings.mutable == "timings"
    has_mutable_cones = settings.radar_shape == "evolved" and settings.radar != "none" and not is_timing_only
    for _ in range(sample_mutation_count(rng, settings)):
        if has_mutable_cones and rng.random_float() < 0.15:
            index = rng.choose_item([1, 0])
            child.cones[index] = mutate_cone(rng, settings, *child.cones[index])
        elif is_timing_only:
            mutate_timing(rng, child.genes)
        elif is_tree:
            mutate_tree(rng, child.genes, capacity, masks)
            repair_tree(child.genes)
        elif settings.vocabulary == "words":
            mutate_macro_rules(rng, child.genes, capacity, masks)
        else:
            mutate_bit_rules(rng, settings, child.genes, capacity, masks)
    if rng.random_int(256) == 0:
        child.lineage_id = rng.next_u63() // 2**32
    return child
