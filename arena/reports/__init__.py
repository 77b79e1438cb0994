"""Matplotlib charts, CSV tables and self-contained HTML reports."""
