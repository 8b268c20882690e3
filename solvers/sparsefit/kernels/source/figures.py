"""The arithmetic on each point's figures. docs/rounding.md derives each estimate.

Most rounds have one point, and NumPy would spend a call on every operation. Each test here is written so that
a NaN fails it.
"""

import cython
import numpy as np
from cython.cimports.cpython.buffer import PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.math import INFINITY, fabs, fmax, isfinite, isnan, sqrt
from cython.cimports.libc.string import memcpy

from sparsefit.kernels.source.vectors import EPSILON, Index

# A fit counts as exact only if its objective is under this share of the response's energy.
EXACT_FIT = cython.declare(cython.const[cython.double], 1e-20)
# Rounding up to this many times that of the response itself is the ordinary lot of float64.
ORDINARY_ROUNDING = cython.declare(cython.const[cython.double], 256)
FIGURE_PRECISION = cython.declare(cython.const[cython.double], 1e-10)
# The floor is an estimate: rounding may be at work in a gap this many times it.
NEAR_FLOOR = cython.declare(cython.const[cython.double], 1024)
ARRAY_TYPE = cython.declare(object, np.ndarray)


@cython.final
@cython.cclass
class PerPoint:
    """A number or a flag for each point, which may be an unaligned field of records or one value for all.

    A typed memoryview takes neither, and costs several times as much to make.
    """

    view: cython.Py_buffer
    shared: cython.double
    start: cython.p_char
    step: Index

    def __dealloc__(self):  # type: ignore[no-untyped-def]
        PyBuffer_Release(cython.address(self.view))

    @cython.cfunc
    @cython.exceptval(check=False)
    def at(self, point: Index) -> float:
        value: float = 0.0
        memcpy(cython.address(value), self.start + point * self.step, 8)
        return value

    @cython.cfunc
    @cython.exceptval(check=False)
    def put(self, point: Index, value: float) -> cython.void:
        memcpy(self.start + point * self.step, cython.address(value), 8)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_set(self, point: Index) -> cython.bint:
        return self.start[point * self.step] != 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def mark(self, point: Index, flag: cython.bint) -> cython.void:
        self.start[point * self.step] = flag


@cython.cfunc
def count_of(values: object) -> Index:
    return len(values)  # type: ignore[arg-type]


@cython.cfunc
def per_point(values: object, count: Index, size: Index = 8) -> PerPoint:
    """`size` is 8 for float64, and 1 for flags."""
    result: PerPoint = PerPoint.__new__(PerPoint)
    if not isinstance(values, ARRAY_TYPE):
        result.shared = values
        result.start = cython.cast(cython.p_char, cython.address(result.shared))
        return result
    view = cython.address(result.view)
    PyObject_GetBuffer(values, view, PyBUF_STRIDES)
    if view.ndim != 1 or view.itemsize != size or view.shape[0] not in (1, count):
        raise ValueError(f"expected 1 or {count} values of {size} bytes")
    result.start = cython.cast(cython.p_char, view.buf)
    result.step = view.strides[0] if view.shape[0] > 1 else 0
    return result


def intercept_rounding(intercepts: object, offset_sizes: object, total_weight: float) -> object:
    """eps/2 * sqrt(total_weight) * (|b0| + sum |m_j b_j|)."""
    count: Index = max(count_of(intercepts), count_of(offset_sizes))
    result = np.empty(count)
    intercept, size = per_point(intercepts, count), per_point(offset_sizes, count)
    error = per_point(result, count)
    for point in range(count):
        error.put(point, EPSILON / 2 * sqrt(total_weight) * (fabs(intercept.at(point)) + size.at(point)))
    return result


def residual_rounding(energies: object, sizes: object, count: Index) -> object:
    """eps/2 * sqrt(energy + size^2), for a response of that energy less terms of that size."""
    result = np.empty(count)
    energy, size, error = per_point(energies, count), per_point(sizes, count), per_point(result, count)
    for point in range(count):
        error.put(point, EPSILON / 2 * sqrt(energy.at(point) + size.at(point) * size.at(point)))
    return result


def shift_floor(errors: object, leverages: object, losses: object, charges: object) -> object:
    """An error e in the residual moves rho by about s = e*leverage, and the gap by s*charge + s^2*primal."""
    count: Index = count_of(charges)
    result = np.empty(count)
    error, leverage = per_point(errors, count), per_point(leverages, count)
    loss, charge, floor = per_point(losses, count), per_point(charges, count), per_point(result, count)
    for point in range(count):
        shift = error.at(point) * leverage.at(point)
        if shift > 1:
            shift = 1.0
        floor.put(point, shift * (charge.at(point) + shift * (loss.at(point) + charge.at(point))))
    return result


def add_fit_floor(floors: object, losses: object, charges: object, errors: object, offsets: object) -> None:
    """Add eps*primal, and stiffness*e^2 for the error e in the fit, of which `offsets` is the intercept's."""
    count: Index = count_of(floors)
    floor, loss, charge = per_point(floors, count), per_point(losses, count), per_point(charges, count)
    fit, stiffness = per_point(errors.fit, count), per_point(errors.stiffness, count)
    offset = per_point(offsets, count)
    for point in range(count):
        error = fit.at(point) + offset.at(point)
        own = EPSILON * (loss.at(point) + charge.at(point)) + stiffness.at(point) * (error * error)
        floor.put(point, floor.at(point) + own)


@cython.cfunc
@cython.nogil
def is_exact_fit(
    primal: float, gap: float, error: float, stiffness: float, null_energy: float
) -> cython.bint:
    """No relative gap can be proved of an objective that is itself rounding: its gap need only be so too."""
    if not (primal <= EXACT_FIT * null_energy and stiffness > 0) or isnan(gap):
        return False
    return min(gap, primal) <= stiffness * ((64 * error) * (64 * error))


def record_gaps(
    figures: object,
    primals: object,
    gaps: object,
    floors: object,
    rhos: object,
    errors: object,
    offsets: object,
) -> None:
    """Fill in the objective, its gap and their rounding. `offsets` is added to the error in the fit."""
    count: Index = count_of(figures)
    given_primal, given_gap = per_point(primals, count), per_point(gaps, count)
    given_floor, given_rho = per_point(floors, count), per_point(rhos, count)
    fit, stiffness = per_point(errors.fit, count), per_point(errors.stiffness, count)
    offset, null_energy = per_point(offsets, count), per_point(errors.null_energy, count)
    out_primal, out_dual = per_point(figures["primal"], count), per_point(figures["dual"], count)
    out_gap, out_rho = per_point(figures["gap"], count), per_point(figures["dual_scale"], count)
    out_floor = per_point(figures["rounding_floor"], count)
    out_exact = per_point(figures["_exact_fit"], count, 1)
    any_hopeless: cython.bint = False
    for point in range(count):
        primal, gap, rho = given_primal.at(point), given_gap.at(point), given_rho.at(point)
        floor, error = given_floor.at(point), fit.at(point) + offset.at(point)
        is_exact = is_exact_fit(primal, fmax(gap, floor), error, stiffness.at(point), null_energy.at(point))
        if not isfinite(gap) or (is_exact and gap > primal):
            # theta = 0, the limit of large rho, is always feasible, and its dual value is 0.
            gap, rho, any_hopeless = primal, INFINITY, True
        out_primal.put(point, primal)
        out_dual.put(point, primal - gap)
        out_gap.put(point, gap)
        out_rho.put(point, rho)
        out_floor.put(point, floor)
        out_exact.mark(point, is_exact)
    for point in range(count if any_hopeless else 0):
        if not isfinite(out_floor.at(point)):
            out_floor.put(point, EPSILON * out_primal.at(point))


def is_blurred(primals: object, energies: object, errors: object, offsets: object) -> object:
    """Whether cancellation may have made the figures differ from those of the coefficients as written."""
    count: Index = count_of(primals)
    result = np.zeros(count, np.bool_)
    primal, energy = per_point(primals, count), per_point(energies, count)
    fit, stiffness = per_point(errors.fit, count), per_point(errors.stiffness, count)
    offset, fit_energy = per_point(offsets, count), per_point(errors.fit_energy, count)
    blurred = per_point(result, count, 1)
    ordinary = ORDINARY_ROUNDING * EPSILON
    for point in range(count):
        error = fit.at(point) + offset.at(point)
        if fit_energy.at(point) > 0 and error * error > ordinary * ordinary * fit_energy.at(point):
            cost = stiffness.at(point) * (error * error)
            reach = fit.at(point) * sqrt(energy.at(point)) / FIGURE_PRECISION + cost / EPSILON
            blurred.mark(point, reach > primal.at(point))
    return result


def meets_target(figures: object, relative: float, absolute: float) -> object:
    """max(gap, floor) <= max(relative*primal, absolute), or the fit is exact."""
    count: Index = count_of(figures)
    result = np.empty(count, np.bool_)
    primal, gap = per_point(figures["primal"], count), per_point(figures["gap"], count)
    floor, exact = per_point(figures["rounding_floor"], count), per_point(figures["_exact_fit"], count, 1)
    met = per_point(result, count, 1)
    for point in range(count):
        target = relative * primal.at(point)
        if target < absolute:
            target = absolute
        met.mark(point, exact.is_set(point) or (gap.at(point) <= target and floor.at(point) <= target))
    return result


def is_near_floor(figures: object) -> object:
    """Where rounding may be at work in the gap."""
    count: Index = count_of(figures)
    result = np.empty(count, np.bool_)
    gap, floor = per_point(figures["gap"], count), per_point(figures["rounding_floor"], count)
    near = per_point(result, count, 1)
    for point in range(count):
        near.mark(point, gap.at(point) <= NEAR_FLOOR * floor.at(point))
    return result


def all_finite(table: object) -> bool:
    """For float64."""
    values = table.ravel("K")
    count: Index = count_of(values)
    entries = per_point(values, count)
    strays: Index = 0
    for place in range(count):
        strays += not isfinite(entries.at(place))
    return strays == 0
