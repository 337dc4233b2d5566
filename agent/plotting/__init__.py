"""Matplotlib figures. Matplotlib is an optional dependency, and is imported on first use."""
