"""Rendering to a canvas of terminal cells. This package changes no state and imports no Textual."""
