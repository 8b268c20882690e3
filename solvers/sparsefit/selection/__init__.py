"""Whole runs: one fit, a path, many responses, cross-validation, stability selection and comparison."""
