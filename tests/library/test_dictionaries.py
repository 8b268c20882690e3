"""Each dictionary against a dense matrix that is built from its definition."""

import operator

import numpy as np
import pytest
import pywt
import scipy.fft
import scipy.signal

import sparsefit
from sparsefit import InputError, operators
from sparsefit.design.dense import DenseDesign
from sparsefit.design.storage import open_design
from sparsefit.operators.recording import rebuilt

RANDOM = np.random.default_rng(1)
KERNEL, BLUR = RANDOM.standard_normal(6), RANDOM.standard_normal((3, 4))


def matrix_of(synthesize, shape):
    return np.array([synthesize(unit.reshape(shape)).ravel() for unit in np.eye(np.prod(shape))]).T


def dct_matrix(shape):
    return matrix_of(lambda b: scipy.fft.idctn(b, norm="ortho"), shape)


def fourier_matrix(shape):
    return matrix_of(lambda x: np.fft.fftn(x, norm="ortho"), shape)


def wavelet_matrix(name, shape, levels):
    places = pywt.coeffs_to_array(pywt.wavedecn(np.zeros(shape), name, "periodization", levels))[1]
    return matrix_of(lambda b: pywt.waverecn(pywt.array_to_coeffs(b, places), name, "periodization"), shape)


def odd_wavelet_matrix(name, length, levels):
    """The last sample of an odd band waits for the next level."""

    def analyze(band):
        details = []
        for _ in range(levels):
            even = len(band) // 2 * 2
            sums, detail = pywt.dwt(band[:even], name, "periodization")
            band, details = np.append(sums, band[even:]), [detail, *details]
        return np.concatenate([band, *details])

    return matrix_of(analyze, (length,)).T


def gabor_matrix(window, length):
    u, half, atoms = np.arange(window) + 0.5, window // 2, []
    waves = [np.full(window, 0.5**0.5)]
    waves += [wave(2 * np.pi * k * u / window) for k in range(1, half) for wave in (np.cos, np.sin)]
    waves.append(np.sin(np.pi * u) * 0.5**0.5)
    for start in range(0, length + half, half):
        for wave in waves:
            padded = np.zeros(length + 2 * window)
            padded[start : start + window] = 2 / window**0.5 * np.sin(np.pi * u / window) * wave
            atoms.append(padded[half : half + length])
    return np.array(atoms).T


def convolution_matrix(kernel, length):
    return matrix_of(lambda b: np.convolve(b, kernel, "same"), (length,))


LONG = RANDOM.standard_normal(258)
CASES = {
    "identity": lambda: (operators.identity(30), np.eye(30)),
    "dct": lambda: (operators.dct(45), dct_matrix((45,))),
    "dct image": lambda: (operators.dct((6, 9)), dct_matrix((6, 9))),
    "wavelet": lambda: (operators.wavelet("db4", 64), wavelet_matrix("db4", (64,), 3)),
    "wavelet image": lambda: (operators.wavelet("db2", (12, 16)), wavelet_matrix("db2", (12, 16), 2)),
    "biorthogonal": lambda: (operators.wavelet("bior2.2", 40), wavelet_matrix("bior2.2", (40,), 3)),
    "odd wavelet": lambda: (operators.wavelet("db3", 53, 5), odd_wavelet_matrix("db3", 53, 5)),
    "odd wavelet image": lambda: (
        operators.wavelet("sym4", (7, 9), 1),
        np.kron(odd_wavelet_matrix("sym4", 7, 1), odd_wavelet_matrix("sym4", 9, 1)),
    ),
    "gabor": lambda: (operators.gabor([6, 16], 43), np.hstack([gabor_matrix(6, 43), gabor_matrix(16, 43)])),
    "gabor image": lambda: (operators.gabor(4, (5, 6)), np.kron(gabor_matrix(4, 5), gabor_matrix(4, 6))),
    "convolution": lambda: (operators.convolution(KERNEL, 50), convolution_matrix(KERNEL, 50)),
    "long convolution": lambda: (operators.convolution(LONG, 260), convolution_matrix(LONG, 260)),
    "blur": lambda: (
        operators.convolution(BLUR, (7, 8)),
        matrix_of(lambda b: scipy.signal.convolve(b, BLUR, "same"), (7, 8)),
    ),
    "sparse pair": lambda: (
        operators.convolution(KERNEL[:5], 40) + operators.identity(40),
        np.hstack([convolution_matrix(KERNEL[:5], 40), np.eye(40)]),
    ),
    "mixture": lambda: (
        operators.dct(36)
        + operators.gabor(8, 36)
        + operators.convolution(KERNEL, 36)
        + operators.identity(36),
        np.hstack([dct_matrix((36,)), gabor_matrix(8, 36), convolution_matrix(KERNEL, 36), np.eye(36)]),
    ),
}
FOURIER = {"fourier": lambda: (operators.fourier(31), fourier_matrix((31,)).conj().T)}


def seen_as(view, dictionary, matrix):
    if view == "whole":
        return dictionary, matrix
    mask = np.random.default_rng(2).uniform(size=dictionary.signal_shape) < 0.7
    if view == "masked":
        mask.flat[8:20] = False  # Some short atoms are not seen at all.
        return dictionary.masked(mask), matrix[mask.ravel()]
    measured = (fourier_matrix(mask.shape) @ matrix)[mask.ravel()]
    if view == "fourier:real":
        measured = np.vstack([measured.real, measured.imag])
    return dictionary.masked(mask).measured_in(view), measured


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("view", ["whole", "masked", "fourier:real"])
@pytest.mark.parametrize("name", CASES)
def test_each_conforms_as_a_storage(name, view, random):
    dictionary, A = seen_as(view, *CASES[name]())
    height, width = A.shape
    weights, vectors = random.choice([0.0, 1, 2], height), random.standard_normal((3, height))
    index = random.permutation(width)[:20]
    values = random.standard_normal((2, 20))
    with open_design(dictionary) as design:
        design.require_adjoint()
        assert design.shape == A.shape
        assert_close(design.correlate(vectors), vectors @ A)
        assert_close(design.multiply(index, values), values @ A[:, index].T)
        assert_close(design.columns(index).dense(), A[:, index].T)
        for own in (weights, np.full(height, 3.0)):
            for centre in (False, True):
                moments, expected = design.moments(own, centre), DenseDesign(A).moments(own, centre)
                assert_close(moments.means, expected.means)
                assert_close(moments.squares, expected.squares)
        blocks = design.reduce(lambda block: [block], operator.add, height=16)
        assert_close(np.concatenate(blocks), A)
        shift = np.where(np.arange(width) < 3, 0.25, 0.0)
        patched = design.shifted(shift).patched(np.array([5]), np.array([2]), np.array([5.0]))
        expected = A - shift
        expected[5, 2] += 5
        assert_close(patched.correlate(vectors), vectors @ expected)
        runs = design.gram_runs(weights)
        for column in [0, width - 1, *index[:5]] if runs else []:
            row = np.zeros(width)
            for start, products in runs(int(column)):
                row[start : start + len(products)] = products
            assert_close(row, (weights * A[:, column]) @ A)
    assert np.array_equal(rebuilt(dictionary.record()).rmatvec(vectors[0]), dictionary.rmatvec(vectors[0]))
    assert len(set(dictionary.names)) == width


@pytest.mark.parametrize(
    ("name", "view"),
    [*((name, "masked") for name in [*CASES, *FOURIER]), ("dct", "fourier:real"), ("wavelet", "fourier")],
)
def test_each_gives_its_dense_matrix_s_answer(name, view, random):
    dictionary, A = seen_as(view, *(CASES | FOURIER)[name]())
    y = random.standard_normal(len(A))
    y = y + 1j * random.standard_normal(len(A)) if np.iscomplexobj(A) else y
    fit, dense = (sparsefit.lasso(own, y, lambda_ratio=0.3) for own in (dictionary, A))
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(dense.certificate.primal, rel=2e-8)
    assert sparsefit.verify(fit, A, y).verified
    A = np.where(np.abs(A) < 1e-14, 0.0, A)  # A pursuit would take a column of rounding for an atom.
    for solve in (sparsefit.mp, sparsefit.omp):
        fit = solve(dictionary, y, 6)
        assert fit.certificate.residual_energy == pytest.approx(solve(A, y, 6).certificate.residual_energy)
        assert sparsefit.verify(fit, dictionary, y).verified


@pytest.mark.parametrize("view", ["whole", "masked", "fourier"])
def test_complex_products_and_lengths(view, random):
    kernel = KERNEL + 1j * KERNEL[::-1]
    blur = BLUR * (1 - 2j)
    for dictionary, A in (
        (operators.fourier((5, 6)), fourier_matrix((5, 6)).conj().T),
        (
            operators.convolution(blur, (6, 7)),
            matrix_of(lambda b: scipy.signal.convolve(b, blur, "same"), (6, 7)),
        ),
        (
            operators.convolution(kernel, 40) + operators.wavelet("haar", 40, 3),
            np.hstack([convolution_matrix(kernel, 40), wavelet_matrix("haar", (40,), 3)]),
        ),
    ):
        dictionary, A = seen_as(view, dictionary, A)
        rows, weights = random.standard_normal((len(A), 2)) @ [1, 1j], random.uniform(size=len(A))
        assert_close(dictionary.toarray(), A)
        assert_close(dictionary.rmatvec(rows), A.conj().T @ rows)
        assert_close(dictionary.column_squares(weights), weights @ np.abs(A) ** 2)


@pytest.mark.parametrize("shape", [(2,), (3,), (101,), (13, 22), (2, 5)])
def test_wavelets_are_orthonormal_at_any_length(shape):
    dictionary = operators.wavelet("db4", shape, min(shape).bit_length() - 1)
    A, weights = dictionary.toarray(), np.arange(np.prod(shape)) % 3.0
    assert_close(A.T @ A, np.eye(len(A)))
    assert_close(dictionary.column_squares(weights), weights @ A**2)


def test_a_length_under_a_mask_is_right_however_small():
    mask = np.isin(np.arange(1001), [500, 501])
    weights = np.array([1.0, 1e-20])
    squares = operators.dct(1001).masked(mask).column_squares(weights)
    # The odd cosines vanish at the middle sample.
    expected = 1e-20 * 2 / 1001 * np.cos(np.pi * np.arange(1, 1001, 2) * 501.5 / 1001) ** 2
    np.testing.assert_allclose(squares[1::2], expected, rtol=1e-9, atol=1e-40)


def test_an_atom_that_an_fft_cannot_resolve_is_never_picked(random):
    bell = np.exp(-((np.arange(301) - 150.0) ** 2) / 200)
    dictionary = operators.convolution(bell, 600).masked(np.abs(np.arange(600) - 300) > 140)
    fit = sparsefit.mp(dictionary, random.standard_normal(dictionary.shape[0]), 20)
    assert not fit.coef[240:360].any()
    assert fit.certificate.residual_energy < dictionary.shape[0]


@pytest.mark.parametrize(("solver", "weighted"), [("mp", False), ("omp", True), ("penalized-mp", True)])
def test_long_pursuits_on_rows_made_on_the_way(solver, weighted, random):
    dictionary = operators.gabor([16, 64], 500) + operators.identity(500)
    y = random.standard_normal(500)
    keywords = {"lam": 0.1} if solver == "penalized-mp" else {}
    keywords |= {"steps": 280, "row_weights": random.uniform(1, 2, 500) if weighted else None}
    fit, dense = (sparsefit.solve(solver, own, y, **keywords) for own in (dictionary, dictionary.toarray()))
    assert_close(dictionary @ fit.coef, dictionary @ dense.coef)


def test_names_say_where_each_atom_is():
    dictionary = operators.wavelet("haar", 8, 2) + operators.gabor(4, 8) + operators.fourier(8)
    names = dictionary.names
    assert names[:8] == [
        f"haar_{own}" for own in ["a2_0", "a2_1", "d2_0", "d2_1", "d1_0", "d1_1", "d1_2", "d1_3"]
    ]
    assert names[12:16] == ["gabor4_at2_cos0", "gabor4_at2_cos1", "gabor4_at2_sin1", "gabor4_at2_sin2"]
    assert names[-1] == "fourier_-1"
    image = operators.wavelet("haar", (4, 4), 2) + operators.dct((4, 4)) + operators.dct((4, 4))
    expected = ["haar_aa2_0x0", "haar_ad2_0x0", "haar_ad1_1x1", "haar_dd1_1x0", "dct_1x2", "dct#2_1x2"]
    assert [image.names[j] for j in (0, 1, 7, 14, 22, 38)] == expected


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: operators.dct(0), "whole numbers above 0"),
        (lambda: operators.dct((2, 3, 4)), "3 sides"),
        (lambda: operators.wavelet("morl", 64), "no wavelet 'morl'"),
        (lambda: operators.wavelet("db4", 64, 7), "from 1 to 6"),
        (lambda: operators.gabor(7, 64), "must be even"),
        (lambda: operators.convolution(np.ones(9), 8), "may not be the longer"),
        (lambda: operators.convolution([1, np.nan], 8), "NaN"),
        (lambda: operators.dct(8) + operators.dct(9), "cannot be joined"),
        (lambda: operators.dct(4).masked([1, 0, 1, 1]) + operators.dct(4), "join the dictionaries first"),
        (lambda: operators.dct(4).masked([0, 1, 2, 3]), "2 at sample 3"),
        (lambda: operators.dct(4).masked([0, 0, 0, 0]), "no sample was seen"),
        (lambda: operators.dct(4).measured_in("radon"), "choose fourier"),
        (lambda: operators.fourier(4).measured_in("fourier:real"), "needs real atoms"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(InputError, match=words):
        make()
