"""Persistence: run files, replay files, their schemas and migrations, and saved brains."""
