"""Shared utilities: file output, schemas of stored records, optional dependencies and colors."""
