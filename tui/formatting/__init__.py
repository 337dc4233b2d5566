"""Formatting of records and results as text. This package does not draw or import Textual."""
