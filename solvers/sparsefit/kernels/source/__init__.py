"""Cython source in pure-Python mode. `setup.py` joins these files; they are never imported."""
