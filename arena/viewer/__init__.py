"""The window."""

import arena.rendering  # noqa: F401  (it readies pygame)
