"""Whole runs: one fit, a path, many responses, cross-validation and a comparison of solvers."""
