"""A complex matrix's columns as unit atoms, and the rows of their Hermitian Gram matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, both_parts, from_pairs
from sparsefit.design.complex_outputs import StandardizedParts
from sparsefit.pursuit.atoms import Atoms


class ComplexAtoms(Atoms):
    """Row j has each atom's correlation with atom j, conj(a_i)'a_j. An atom's columns are all its parts."""

    design: StandardizedParts

    def _lengths(self) -> Floats:
        return self._whole.exact_norms[:: self.outputs]

    def _new_rows(self, count: int) -> Any:
        """The plan counts rows of the parts' Gram matrix, which take as many bytes as these."""
        return np.empty((min(count, len(self.slots)), len(self.slots)), np.complex128)

    def _gram(self) -> Any:
        gram = self.design.whole_gram
        return (gram[::2, ::2] + gram[1::2, 1::2]) + 1j * (gram[1::2, ::2] - gram[::2, 1::2])

    def _gram_rows(self, index: Indices) -> Any:
        design = self.design
        atoms = from_pairs(design.columns(both_parts(index)).dense()) * self.inverse_norms[index, None]
        products = design.complex_correlations(atoms if design.weights is None else atoms * design.weights)
        return products.view(np.complex128)
