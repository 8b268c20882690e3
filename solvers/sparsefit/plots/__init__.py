"""Plots, and the only use of matplotlib."""
