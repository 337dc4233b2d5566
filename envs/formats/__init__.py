"""Parsers for map files and world files."""
