"""Variation operators. `offspring` applies them; bit-level rule mutation is in `classifier.mutation`."""
