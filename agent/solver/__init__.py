"""Exact dynamic programming: values and success rates computed from a world's model.

Every module except policies.py imports SciPy, so the app imports them after its first frame.
"""
