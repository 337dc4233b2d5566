"""Conversion of Gymnasium environments, including user-defined ones, to worlds."""
