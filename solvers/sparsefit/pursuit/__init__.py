"""Greedy approximation: one loop for mp, omp and penalized-mp."""
