"""Readers and writers for saved runs, recordings and Q-tables."""
