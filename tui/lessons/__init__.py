"""Lessons: TOML files that drive the live run. The format is in docs/lessons.md."""
