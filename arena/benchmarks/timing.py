"""Timing a call, verifying its result, and the table that holds measurements."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import llvmlite.binding
import numba
import numpy as np

from arena.parallel.executors import resolve_thread_count

PRODUCT_COLUMN = "Think Tank"


@dataclass
class TimingTable:
    """Measurements in `unit`, by row and implementation. The field names are `--json` keys."""

    title: str
    across: str  # name of the variable that differs between rows
    unit: str
    rows: dict[int | str, dict[str, float]] = field(default_factory=dict)
    compared: bool = False  # whether each baseline's results were verified against Think Tank's

    def set_cell(self, row: int | str, column: str, value: float) -> None:
        """Store `value` at `row` and `column`, adding the row if necessary."""
        self.rows.setdefault(row, {})[column] = value

    @property
    def columns(self) -> list[str]:
        """The column names, in order of first appearance."""
        return list(dict.fromkeys(column for row in self.rows.values() for column in row))


def measure_min_ns(call: Callable[[], object], repeats: int = 3, min_seconds: float = 0.04) -> float:
    """Return the minimum ns of `call` over at least `repeats` calls and `min_seconds` after the warm-up call."""
    durations: list[int] = []
    while len(durations) < repeats or sum(durations[1:]) < min_seconds * 1e9:
        start_ns = time.perf_counter_ns()
        call()
        durations.append(time.perf_counter_ns() - start_ns)
    return float(min(durations))


def check_same_results(implementation: str, actual: np.ndarray, expected: np.ndarray) -> None:
    """Raise `RuntimeError`, naming `implementation`, if `actual` differs from `expected` (by over 1e-6 for floats)."""
    is_equal = partial(np.allclose, rtol=0, atol=1e-6) if expected.dtype.kind == "f" else np.array_equal
    if actual.shape != expected.shape or not is_equal(actual, expected):
        raise RuntimeError(
            f"{implementation} returned different results from Think Tank, so their times cannot be compared"
        )


def describe_hardware() -> dict[str, object]:
    """Return the processor, core count and software versions, by name."""
    return {
        "processor": f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}",
        "cores": f"{resolve_thread_count()} of {os.cpu_count()}",
        "system": platform.system(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "numba": numba.__version__,
    }
