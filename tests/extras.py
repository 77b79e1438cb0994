"""Markers for tests of optional dependencies."""

import sys

import pytest

#: The condition mirrors the `env` extra, so a missing PettingZoo on Python 3.14 is a failure and not a skip.
requires_pettingzoo = pytest.mark.skipif(sys.version_info >= (3, 15), reason="PettingZoo requires Python < 3.15")
