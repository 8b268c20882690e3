"""Sparse regression and sparse approximation, with certificates."""

__version__ = "0.1.0"
