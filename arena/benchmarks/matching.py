"""Benchmarks of rule matching against `baselines`: on recorded tank inputs, random rules and users' rules.

The rules are either generated, or read from a user's files for `bench --rules`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.benchmarks import baselines
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable, check_same_results, measure_min_ns
from arena.brains import BUILT_IN_BRAINS, Brain, GenomeBatch
from arena.brains.brain import RULE_BRAIN
from arena.brains.signals import NOTATION, STATUS_BIT_COUNT, pack_status, unpack_status
from arena.matches import battle
from arena.storage.brain_sources import is_brain_file, load_brain_source
from arena.storage.run_reader import is_run_path
from classifier import Notation, RuleSet
from classifier.jit import BitArray, IndexArray, IntArray, RuleArray, kernel
from classifier.matching import FIRE_ALL, allocate_rule_blocks, compile_rules, evaluate_rules
from classifier.rule_set import MAX_RULES, to_rule_array, to_uint32_array
from maps import Map
from maps.validation import InputError, read_text

type Implementations = dict[str, Callable[[], Any]]
RULE_COUNTS = (8, 64, 512, 4096, 65_536)
OPERATION_TITLES = {
    "first_match": "First match in a batch",
    "match_sets": "Match sets in a batch",
    "one_status": "First match of one status",
    "apply": "Firing every match in a batch",
}
_PYTHON_COMPARISONS = 2**17  # rules × statuses in one timed call
_COMPILED_COMPARISONS = 2**22
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 2**16
_SINGLE_CALL_COUNT = 256
_MAX_XCSF_RULES = 4096  # larger rule sets take seconds to load


@kernel
def _compile_genomes(genes: RuleArray, rule_counts: IntArray, rule_blocks: BitArray) -> None:
    """Compile the first `rule_counts` rows of each genome in `genes` (genome_count, capacity, 4) into `rule_blocks`."""
    for index in range(len(genes)):
        compile_rules(genes[index, : rule_counts[index]], FIRE_ALL, rule_blocks[index])


@kernel
def _evaluate_genomes(
    rule_blocks: BitArray, rule_counts: IntArray, genome_indices: IndexArray, statuses: BitArray, out: BitArray
) -> None:
    """Write to `out[i]` the output of genome `genome_indices[i]` for `statuses[i]`; see `_compile_genomes`."""
    for row in range(len(statuses)):
        out[row] = evaluate_rules(
            rule_blocks[genome_indices[row]], rule_counts[genome_indices[row]], FIRE_ALL, statuses[row]
        )[0]


def benchmark_decisions(brains: Sequence[Brain], game_map: Map) -> TimingTable:
    """Return ns per decision of `brains` on the statuses of a battle on `game_map`, in their original order."""
    replay = battle(brains, game_map, record=True).to_replay()
    genomes = GenomeBatch.from_brains(brains)
    sensed = np.column_stack([replay.get_sensed_statuses(len(replay.frames), index) for index in range(len(brains))])
    statuses = sensed[replay.frames.alive].astype(np.uint32)
    genome_indices = np.nonzero(replay.frames.alive)[1].copy()
    rule_counts = genomes.headers["gene_count"].copy()
    rule_blocks = allocate_rule_blocks(genomes.capacity, genomes.size)
    _compile_genomes(genomes.genes, rule_counts, rule_blocks)
    outputs, scan_outputs = np.empty((2, len(statuses)), np.uint32)
    tank_inputs = [
        (brain.genes.tolist(), statuses[genome_indices == index].tolist()) for index, brain in enumerate(brains)
    ]

    def apply_in_python() -> list[int]:
        return [status for inputs in tank_inputs for status in baselines.apply_rules_python(*inputs)]

    table = TimingTable("Deciding, as tanks do it", "rules", "ns a decision", compared=True)
    calls: Implementations = {
        PRODUCT_COLUMN: partial(_evaluate_genomes, rule_blocks, rule_counts, genome_indices, statuses, outputs),
        "Numba scan": partial(
            baselines.apply_rules_numba, genomes.genes, rule_counts, genome_indices, statuses, scan_outputs
        ),
        "Python": apply_in_python,
    }
    for name, call in calls.items():
        table.set_cell(f"{rule_counts.mean():.0f}", name, measure_min_ns(call) / len(statuses))
    check_same_results("the Numba scan", scan_outputs, outputs)
    check_same_results("plain Python", np.array(apply_in_python()), outputs[np.argsort(genome_indices, kind="stable")])
    return table


def generate_rules(rng: np.random.Generator, count: int, specific: bool) -> RuleArray:
    """Return (`count`, 4) rules from `rng`. Each tests 3 bits or, if `specific`, enough that about four rules match."""
    tested_bit_count = count.bit_length() - 2 if specific else 3  # each tested bit halves the chance of a match
    bits = rng.random((count, 32)).argsort(axis=1)[:, :tested_bit_count]  # distinct random bit indices
    rules = rng.integers(0, 2**32, (count, 4), dtype=np.uint32)
    rules[:, 0] = (1 << bits).sum(axis=1)  # the condition masks
    return RuleSet(rules).rules


def make_status_batch(rules: RuleArray, statuses: BitArray | None = None) -> BitArray:
    """Return a batch sized for `rules`: random, or `statuses` repeated and shuffled so that any prefix is unbiased."""
    rng = np.random.default_rng(0)
    count = max(min(_COMPILED_COMPARISONS // len(rules), _MAX_BATCH_SIZE), _MIN_BATCH_SIZE)
    if statuses is None:
        return rng.integers(0, 2**32, count, dtype=np.uint32)
    return rng.permutation(np.resize(statuses, max(count, len(statuses))))[:count]


def benchmark_random_rules(rule_counts: Sequence[int]) -> Iterator[TimingTable]:
    """Yield the matching and index-building tables for random rule sets of each of `rule_counts`."""
    rng = np.random.default_rng(0)
    for kind in "general", "specific":
        rule_lists = [generate_rules(rng, count, kind == "specific") for count in rule_counts]
        yield from _benchmark_operations(kind, rule_lists, None, ("first_match", "match_sets", "one_status"))
    yield _benchmark_indexing(rule_lists)


def benchmark_user_rules(user_rules: UserRules) -> Iterator[TimingTable]:
    """Yield a table for each matching operation on `user_rules`, and one for building the index."""
    yield from _benchmark_operations("your", [user_rules.rules], user_rules.statuses, OPERATION_TITLES)
    yield _benchmark_indexing([user_rules.rules])


def _benchmark_operations(
    kind: str, rule_lists: Sequence[RuleArray], statuses: BitArray | None, operations: Iterable[str]
) -> Iterator[TimingTable]:
    """Yield a table for each of `operations`, with a row for each of `rule_lists`; `kind` goes in the titles."""
    timers = {
        "first_match": _time_first_match,
        "match_sets": _time_match_sets,
        "one_status": _time_single_status,
        "apply": _time_apply,
    }
    for operation in operations:
        unit = "ns a call" if operation == "one_status" else "ns a status"
        table = TimingTable(f"{OPERATION_TITLES[operation]}, {kind} rules", "rules", unit, compared=True)
        for rules in rule_lists:
            timers[operation](table, rules, make_status_batch(rules, statuses))
        yield table


def _benchmark_indexing(rule_lists: Sequence[RuleArray]) -> TimingTable:
    table = TimingTable("Building the index", "rules", "µs")
    for rules in rule_lists:
        table.set_cell(len(rules), PRODUCT_COLUMN, measure_min_ns(partial(RuleSet, rules)) / 1000)
    return table


def _take_python_sample(rules: RuleArray, statuses: BitArray) -> BitArray:
    """Return the prefix of `statuses` that pure Python can match against `rules` in a short time."""
    return statuses[: max(_PYTHON_COMPARISONS // len(rules), _MIN_BATCH_SIZE // 2)]


def _time_implementations(
    table: TimingTable,
    rules: RuleArray,
    statuses: BitArray,
    calls: Implementations,
    normalize: Callable[[Any, int], BitArray] | None = None,
) -> None:
    """Verify each of `calls` on `statuses`, and add its ns per status to the row of `table` for `rules`.

    `normalize(result, status_count)` converts an implementation's result to a comparable array.
    """
    normalize = normalize or (lambda result, _: np.array(result))
    expected = normalize(calls[PRODUCT_COLUMN](), len(statuses))
    for name, call in calls.items():
        count = len(_take_python_sample(rules, statuses) if name == "Python" else statuses)
        check_same_results(name, normalize(call(), count), expected[:count])
        table.set_cell(len(rules), name, measure_min_ns(call) / count)


def _bind_output(
    shape: int | tuple[int, int], dtype: type, function: Callable[..., None], *arguments: BitArray
) -> Callable[[], BitArray]:
    """Return a function that calls `function(*arguments, out)` and returns `out`, which is preallocated like ours."""
    out: BitArray = np.zeros(shape, dtype)

    def call_kernel() -> BitArray:
        function(*arguments, out)
        return out

    return call_kernel


def _time_first_match(table: TimingTable, rules: RuleArray, statuses: BitArray) -> None:
    """Add a row to `table` with each implementation's time to find the first of `rules` matching `statuses`."""
    masks, values = rules.T[:2].copy()  # the condition columns, made contiguous
    bind_output = partial(_bind_output, len(statuses), np.int32)
    calls: Implementations = {
        PRODUCT_COLUMN: partial(RuleSet(rules).first_match, statuses, np.empty(len(statuses), np.int32)),
        "Numba scan": bind_output(baselines.match_first_numba, masks, values, statuses),
        "Numba blocks": bind_output(
            baselines.match_first_numba_blocks, *baselines.to_rule_blocks(masks, values), statuses
        ),
        "NumPy": partial(baselines.match_first_numpy, masks, values, statuses),
        "Python": partial(
            baselines.match_first_python,
            baselines.to_rule_tuples(masks, values),
            _take_python_sample(rules, statuses).tolist(),
        ),
    }
    _time_implementations(table, rules, statuses, calls)


def _time_match_sets(table: TimingTable, rules: RuleArray, statuses: BitArray) -> None:
    """Add a row to `table` with each implementation's time to find all of `rules` matching each of `statuses`."""
    masks, values = rules.T[:2].copy()  # the condition columns, made contiguous
    sample = _take_python_sample(rules, statuses)
    rule_set = RuleSet(rules)
    blocks = baselines.to_rule_blocks(masks, values)
    words = rule_set.match_sets(statuses)
    shape = len(statuses), len(blocks[0])

    def unpack_bits(result: BitArray | list[int], count: int) -> BitArray:
        """Convert the packed match sets of `count` statuses to one 0 or 1 for each status and rule."""
        packed = np.array(result, np.uint32) if isinstance(result, list) else result
        return np.unpackbits(packed.view(np.uint8).reshape(count, -1), axis=1, count=len(rules), bitorder="little")

    calls: Implementations = {
        PRODUCT_COLUMN: partial(rule_set.match_sets, statuses, words),
        "Numba blocks": _bind_output(shape, np.uint32, baselines.match_sets_numba, *blocks, statuses),
        "NumPy": partial(baselines.match_sets_numpy, masks, values, statuses),
        "Python": partial(baselines.match_sets_python, baselines.to_rule_tuple_blocks(masks, values), sample.tolist()),
    }
    _time_implementations(table, rules, statuses, calls, unpack_bits)
    if len(rules) <= _MAX_XCSF_RULES and (predict := baselines.build_xcsf_predictor(masks, values, sample)):
        match_bits = unpack_bits(words[: len(sample)], len(sample))
        counts = match_bits.sum(axis=1)
        # xcsf returns the mean index of the matching rules, or -1 if there are none.
        check_same_results("xcsf", predict(), np.where(counts, match_bits @ np.arange(len(rules)) / counts.clip(1), -1))
        table.set_cell(len(rules), "xcsf", measure_min_ns(predict) / len(sample))


def _time_single_status(table: TimingTable, rules: RuleArray, batch: BitArray) -> None:
    """Add a row to `table` with each implementation's time for a first-match call on one status of `batch`."""
    masks, values = rules.T[:2].copy()  # the condition columns, made contiguous
    statuses = _take_python_sample(rules, batch[:_SINGLE_CALL_COUNT])
    rule_set = RuleSet(rules)
    rule_tuples = baselines.to_rule_tuples(masks, values)
    status_list = statuses.tolist()
    calls: Implementations = {
        PRODUCT_COLUMN: lambda: [rule_set.first_match(status) for status in status_list],
        "Numba scan": lambda: [baselines.match_single_numba(masks, values, status) for status in status_list],
        "NumPy": lambda: [baselines.match_single_numpy(masks, values, status) for status in status_list],
        "Python": lambda: [baselines.match_single_python(rule_tuples, status) for status in status_list],
    }
    _time_implementations(table, rules, statuses, calls)


def _time_apply(table: TimingTable, rules: RuleArray, statuses: BitArray) -> None:
    """Add a row to `table` with each implementation's time to fire all matching `rules` on each of `statuses`."""
    # The baseline takes (genes, rule counts, genome index of each status); here there is a single genome.
    brain = rules[None].copy(), np.array([len(rules)]), np.zeros(len(statuses), int)
    calls: Implementations = {
        PRODUCT_COLUMN: partial(RuleSet(rules).apply, statuses),
        "Numba scan": _bind_output(len(statuses), np.uint32, baselines.apply_rules_numba, *brain, statuses),
        "Python": partial(baselines.apply_rules_python, rules.tolist(), _take_python_sample(rules, statuses).tolist()),
    }
    _time_implementations(table, rules, statuses, calls)


_MAX_STATUSES = 2**24
_BITS_PREFIX = "bits:"
_NAME_PATTERN = re.compile(r"\w[\w.-]*")
_OPERATORS = ("and", "or", "not")


class UserRules(NamedTuple):
    """The (rule_count, 4) `rules` read from `source`, and optionally the uint32 `statuses` to match."""

    source: str
    rules: RuleArray
    bit_names: Sequence[str]  # lowest bit first; empty for a .npy file
    statuses: BitArray | None = None


def load_user_rules(source: str, statuses_path: Path | None = None) -> UserRules:
    """Return the rules in `source` (text, .npy, brain or run) with the statuses in `statuses_path` (text or .npy)."""
    path = Path(source)
    brain = None
    if _is_npy_file(path):
        with _locate_errors(path):
            user_rules = UserRules(source, to_rule_array(_open_array(path, 4 * MAX_RULES)), ())
    elif is_brain_file(path) or source.lower() in BUILT_IN_BRAINS or is_run_path(path):
        user_rules = _extract_brain_rules(source, brain := load_brain_source(source, None))
    else:
        user_rules = _parse_rule_file(path)
    if not len(user_rules.rules):
        raise InputError(f"{source}: it holds no rules; give at least one, such as 'hungry !tired -> eat'")
    if not statuses_path:
        return user_rules
    notation = NOTATION if brain else Notation(user_rules.bit_names)
    return user_rules._replace(
        statuses=_load_statuses(statuses_path, partial(_parse_status, notation=notation, brain=brain))
    )


@contextmanager
def _locate_errors(location: object) -> Iterator[None]:
    """Convert a `ValueError` to an `InputError` that is prefixed with `location`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None


def _is_npy_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _open_array(path: Path, max_count: int) -> IntArray:
    """Memory-map the .npy file at `path`, which rejects pickles and checks `max_count` before reading data."""
    try:
        array: IntArray = np.lib.format.open_memmap(path, "r")
    except ValueError:
        raise ValueError("expected a complete numeric array; write one with numpy.save") from None
    if array.size > max_count:
        raise ValueError(f"it holds {array.size:,} numbers; give at most {max_count:,}")
    return array


def _read_lines(path: Path, max_count: int) -> list[tuple[int, str]]:
    """Return (line number, text) for at most `max_count` lines of `path`, without comments and blank lines."""
    texts = (line.partition("#")[0].strip() for line in read_text(path).splitlines())
    if len(lines := [(line_number, text) for line_number, text in enumerate(texts, 1) if text]) > max_count:
        raise InputError(f"{path}: it has {len(lines):,} lines; give at most {max_count:,}")
    return lines


def _extract_brain_rules(source: str, brain: Brain) -> UserRules:
    """Return the rules of `brain`, naming each status bit after the signal that its bit remap puts there."""
    if brain.kind != RULE_BRAIN:
        raise InputError(f"{source}: this brain is a tree and has no rules; time it with --brain")
    signals = (unpack_status(1 << bit, *brain.bit_remap) for bit in range(STATUS_BIT_COUNT))
    return UserRules(source, brain.genes, [NOTATION.names[signal.bit_length() - 1] for signal in signals])


def _parse_rule_file(path: Path) -> UserRules:
    """Parse the rules in `path`. Bits are numbered by first use, unless a first line `bits: a b c` declares them."""
    lines = _read_lines(path, MAX_RULES)
    declarations = []
    if lines and lines[0][1].lower().startswith(_BITS_PREFIX):
        line_number, text = lines.pop(0)
        declarations = [(line_number, text[len(_BITS_PREFIX) :])]
    names: dict[str, str] = {}
    for line_number, text in declarations or lines:
        for name in re.sub("->|[→!,]", " ", text).split():
            if name.lower() not in names:
                with _locate_errors(f"{path}, line {line_number}"):
                    _check_name(name, len(names))
                names[name.lower()] = name
    notation = Notation(list(names.values()))
    rules = []
    for line_number, text in lines:
        with _locate_errors(f"{path}, line {line_number} ({text[:60]!r})"):
            rules.append(notation.parse_rule(text))
    return UserRules(str(path), to_rule_array(rules), notation.names)


def _check_name(name: str, bit: int) -> None:
    """Raise `ValueError` if `name` is not a valid bit name, or its index `bit` does not fit in a status."""
    if bit == STATUS_BIT_COUNT:
        raise ValueError(f"{name[:40]!r} is one name too many; a status has {STATUS_BIT_COUNT} bits")
    if name.lower() in _OPERATORS or not _NAME_PATTERN.fullmatch(name):
        raise ValueError(f"{name[:40]!r} cannot be a bit's name; write bare names, as in: hungry !tired -> eat")


def _load_statuses(path: Path, parse: Callable[[str], int]) -> BitArray:
    """Return the uint32 statuses in `path`: a .npy array, or text with one per line, converted by `parse`."""
    if _is_npy_file(path):
        with _locate_errors(path):
            statuses = to_uint32_array(_open_array(path, _MAX_STATUSES), "statuses")
    else:
        parsed = []
        for line_number, text in _read_lines(path, _MAX_STATUSES):
            with _locate_errors(f"{path}, line {line_number} ({text[:60]!r})"):
                parsed.append(parse(text))
        statuses = np.array(parsed, np.uint32)
    if statuses.ndim != 1 or not len(statuses):
        actual = f"an array of shape {statuses.shape}" if statuses.size else "no statuses"
        raise InputError(f"{path}: it holds {actual}; give one integer per status")
    return statuses


def _parse_status(text: str, notation: Notation, brain: Brain | None) -> int:
    """Parse `text` as an integer or as names in `notation`, which are packed with the bit remap of `brain`, if any."""
    if re.fullmatch(r"0|[1-9][0-9]{0,9}|0x[0-9a-f]{1,8}|0b[01]{1,32}", text.lower()) and text not in notation.names:
        status = int(text, 0)
        # Reject what is probably binary without its 0b prefix.
        if set(text) <= set("01") and notation.names and status >> len(notation.names):
            raise ValueError(f"as a decimal number this has bits with no name; write 0b{text}, or else {status:#x}")
        if status >> STATUS_BIT_COUNT == 0:
            return status
    elif notation.names and (text.lstrip("!-")[:1].isalpha() or re.split(r"[\s,]", text)[0] in notation.names):
        _mask, signals = notation.parse_bits(text)
        return int(pack_status(signals, *brain.bit_remap)) if brain else signals
    names_hint = ", or the names of the bits that are on" if notation.names else ""
    raise ValueError(f"write one number below 2**32, as in 37, 0x25 or 0b100101{names_hint}")
