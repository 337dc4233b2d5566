"""Evaluation of runs and Q-tables: diagnosis, table checks, comparisons and move grading."""
