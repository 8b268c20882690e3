"""Matrices behind one interface of bulk operations. Storage is known nowhere else."""
