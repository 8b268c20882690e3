"""Recomputing a result's claims from the data and the coefficients.

This package is plain NumPy and shares no code with the solvers, so that a fault in one shows in the other. It
does share their conventions, such as the numerical rank. Of the rest it uses only a storage's blocks of rows.
"""
