"""Textual widgets that display a canvas."""
