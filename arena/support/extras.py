"""Errors for optional dependencies that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from maps.validation import InputError


class MissingExtraError(InputError, ImportError):
    """A feature requires an optional dependency that is not installed."""


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Convert a failed import in the block to a MissingExtraError that says to install `extra` for `feature`."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'pip install "thinktank-arena[{extra}]", or in a clone: pip install -e ".[{extra}]"'
        raise MissingExtraError(f"{feature} needs {error.name}, which is an extra; run: {remedy}") from None
