"""Controlled execution of training: stepping, breakpoints, rewind, manual play and compilation.

`Run` is the entry point for one run, and `batch_training` trains without checkpoints. Other
packages also import the record types and helpers that those two accept and return. The trainer,
replay, loop and JIT modules are private, which an import contract in pyproject.toml enforces.
"""
