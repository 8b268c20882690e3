"""Recomputing a result's claims from the data and the coefficients.

This package is plain NumPy and shares no mathematics with the solvers, so that a fault in one shows in the
other. Of the rest it uses only the blocks of rows that a storage hands out.
"""
