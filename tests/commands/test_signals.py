"""--dictionary, --mask and --measured-in: reading a signal, its result folder, and the check of that."""

import base64
import json
import wave
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from scipy.io import wavfile

import sparsefit
from sparsefit import InputError, operators
from sparsefit.results.folder import file_digest, seal_of

RANDOM = np.random.default_rng(3)
SIGNAL = np.cos(np.arange(96) * 0.7) + 0.1 * RANDOM.standard_normal(96)
MASK = RANDOM.uniform(size=96) < 0.6
KERNEL = np.array([1.0, -2.0, 0.5, 0.25])
IMAGE = RANDOM.standard_normal((9, 14))


def thresholded(signal, lam):
    """The lasso's fit in the orthonormal cosines."""
    products = scipy.fft.dctn(signal, norm="ortho")
    return scipy.fft.idctn(products - np.clip(products, -lam, lam), norm="ortho")


@pytest.fixture
def files(run):
    np.save("signal.npy", SIGNAL)
    np.save("gaps.npy", np.where(MASK, SIGNAL, np.nan))
    np.save("mask.npy", MASK)
    np.savetxt("kernel+1.csv", KERNEL)


def test_a_result_holds_its_operator(run, files):
    spec = "--dictionary convolve:kernel+1.csv+dct"
    run(f"lasso gaps.npy {spec} --mask mask.npy --lambda 0.2 --intercept --out result")
    Path("kernel+1.csv").unlink()
    Path("mask.npy").unlink()
    run("verify result gaps.npy")
    run("verify result signal.npy")
    shown = run("show result").out
    assert "convolve+dct" in shown and f"{MASK.sum()} seen" in shown and "dct_21" in shown
    loaded = sparsefit.load("result")
    whole = np.convolve(loaded.coef[:96], KERNEL, "same") + scipy.fft.idct(loaded.coef[96:], norm="ortho")
    assert np.load("result/fitted.npy") == pytest.approx(whole + loaded.intercept)
    assert np.array_equal(sparsefit.load("result/model.json").fitted(), np.load("result/fitted.npy"))
    dense = sparsefit.lasso(loaded.dictionary.toarray(), SIGNAL[MASK], 0.2, intercept=True)
    assert loaded.certificate.primal == pytest.approx(dense.certificate.primal, rel=2e-8)
    assert json.loads(Path("result/model.json").read_text())["features"] is None


def test_python_s_three_ways_agree_with_the_command(run, files):
    run("lasso gaps.npy --dictionary dct --mask mask.npy --lambda 0.2 --out shell")
    masked = operators.dct(96).masked(MASK)
    for arguments, keywords in (
        ([np.load("gaps.npy")], {"dictionary": "dct", "mask": MASK}),
        ([SIGNAL[MASK]], {"dictionary": "dct", "mask": "mask.npy"}),
        ([masked, SIGNAL[MASK]], {}),
        ([masked, np.load("gaps.npy")], {}),
        ([sparsefit.read("gaps.npy", dictionary="dct", mask=MASK)], {}),
    ):
        fit = sparsefit.lasso(*arguments, lam=0.2, **keywords)
        assert sparsefit.verify(fit, SIGNAL).verified and sparsefit.verify("shell", *arguments).verified
        fit.save("python")
        run("verify python gaps.npy")
        for name in ("coefficients.csv", "fitted.npy"):
            assert Path("python", name).read_bytes() == Path("shell", name).read_bytes()
    other = operators.identity(96).masked(MASK)
    assert "problem.operator.dictionary" in sparsefit.verify(fit, other, SIGNAL).failures[0]


def write_24_bits(name, samples):
    with wave.open(name, "wb") as file:
        file.setparams((1, 3, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(int(sample).to_bytes(3, "little", signed=True) for sample in samples))


def test_every_form_of_a_signal_gives_one_fit(run):
    steps = np.round(64 * SIGNAL)
    signal = steps / 128
    np.save("column.npy", signal[:, None].astype(np.float32))
    np.savez("named.npz", other=[1], sound=signal)
    np.savetxt("plain.txt", signal)
    np.savetxt("line.csv", signal[None], delimiter=",")
    np.savetxt("spaced.txt", signal, newline="\r\r\n")
    rows = "".join(f"{time};{value}\n" for time, value in enumerate(signal)).replace(".", ",")
    Path("table.csv").write_text("time;level\n" + rows)
    wavfile.write("8.wav", 8000, (steps + 128).astype(np.uint8))
    wavfile.write("16.wav", 8000, (steps * 2**8).astype(np.int16))
    write_24_bits("24.wav", steps * 2**16)
    wavfile.write("32.wav", 8000, (steps * 2**24).astype(np.int32))
    wavfile.write("float.wav", 8000, signal.astype(np.float32))
    sources = ["column.npy", "named.npz --target sound", "plain.txt", "table.csv --target level"]
    for source in [*sources, "line.csv", "spaced.txt", *(f"{name}.wav" for name in (8, 16, 24, 32, "float"))]:
        run(f"lasso {source} --dictionary dct --lambda 0.1 --out result")
        assert np.load("result/fitted.npy") == pytest.approx(thresholded(signal, 0.1)), source
    run("verify result 24.wav")


@pytest.mark.parametrize("joint", ["", "--joint"])
def test_channels_are_responses(run, joint):
    wavfile.write("stereo.wav", 8000, np.column_stack([SIGNAL, SIGNAL[::-1]]))
    np.save("colour.npy", np.dstack([IMAGE, -IMAGE, IMAGE[::-1]]))
    for source, signal in (
        ("stereo.wav", wavfile.read("stereo.wav")[1]),
        ("colour.npy", np.load("colour.npy")),
    ):
        run(f"lasso {source} --dictionary dct --lambda 0.3 {joint} --out result")
        run("verify result", source)
        products = scipy.fft.dctn(signal, norm="ortho", axes=range(signal.ndim - 1))
        sizes = np.linalg.norm(products, axis=-1, keepdims=True) if joint else np.abs(products)
        shrunk = products * np.maximum(1 - 0.3 / sizes, 0)
        expected = scipy.fft.idctn(shrunk, norm="ortho", axes=range(signal.ndim - 1))
        assert np.load("result/fitted.npy") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("domain", ["fourier", "fourier:real"])
def test_an_image_is_recovered_from_part_of_its_spectrum(run, domain):
    dictionary, coefficients = operators.wavelet("haar", (16, 16), 2), np.zeros(256)
    coefficients[[3, 40, 77, 200]] = 1, -2, 3, 1
    image, mask = dictionary.signal(coefficients), np.random.default_rng(0).uniform(size=(16, 16)) < 0.4
    np.save("spectrum.npy", np.where(mask, np.fft.fft2(image, norm="ortho"), np.nan))
    np.savetxt("mask.csv", mask, "%d", ",")
    options = f"--dictionary wavelet:haar:2 --mask mask.csv --measured-in {domain}"
    run(f"lasso spectrum.npy {options} --lambda 1e-4 --out result")
    run("verify result spectrum.npy")
    fitted = np.load("result/fitted.npy")
    assert np.iscomplexobj(fitted) == (domain == "fourier")
    assert fitted == pytest.approx(image, abs=1e-3)


def test_the_other_commands_take_a_signal(run, files):
    np.save("weights.npy", np.where(MASK, 1 + np.arange(96) % 2, np.nan))
    options = "gaps.npy --dictionary dct --mask mask.npy --row-weights weights.npy"
    for command in ("path --n-lambdas 4", "cv --folds 3 --n-lambdas 4", "omp -k 3", "stability --pairs 3"):
        run(f"{command} {options} --out result")
        run("verify result gaps.npy")
        assert Path("result/fitted.npy").exists() == command.startswith(("cv", "omp"))
    run(f"lasso {options} --lambda 0.3 --unpenalized dct_0 --out result")
    run(f"certify {options} --lambda 0.3 --unpenalized dct_0 --coefficients result/coefficients.csv")
    weights = np.load("weights.npy")
    fit = sparsefit.lasso(SIGNAL, lam=0.3, dictionary="dct", mask=MASK, row_weights=weights, unpenalized=0)
    assert fit.fitted() == pytest.approx(np.load("result/fitted.npy"))
    assert sparsefit.verify("result", SIGNAL, row_weights=weights).verified
    path = sparsefit.path(SIGNAL, lambdas=[1.0, 0.2], dictionary="dct")
    assert path.fitted(0.2) == pytest.approx(thresholded(SIGNAL, 0.2))
    folded = sparsefit.cv(SIGNAL, folds=np.arange(96) % 3, n_lambdas=3, dictionary="dct", mask=MASK)
    assert np.array_equal(folded.curve.folds.ravel(), np.arange(96)[MASK] % 3 + 1)


@pytest.mark.parametrize("first", ["O.5", "1/4", "[0.5", "0"])
def test_a_first_line_that_could_be_a_header_or_a_value_is_not_guessed(run, files, first):
    Path("doubtful.csv").write_text(f"{first}\n1.0\n0.5\n")
    for line in ("signal.npy --dictionary convolve:doubtful.csv", "doubtful.csv --dictionary dct"):
        assert f"{first!r} at its top could be a header" in run(f"lasso {line} --lambda 1", code=2).err
    assert sparsefit.read("doubtful.csv", dictionary="dct", header=True).response.tolist() == [1, 0.5]


@pytest.mark.parametrize("text", ["PM2.5\n0\n0.5\n", "0.0\n0.5\n", ",0\n0,0.0\n1,0.5\n"])
def test_a_first_line_that_is_plain(run, text):
    Path("plain.csv").write_text(text)
    assert sparsefit.read("plain.csv", dictionary="dct").response.tolist() == [0, 0.5]


def test_resume_knows_another_kernel(run, files):
    line = "lasso signal.npy --dictionary convolve:kernel+1.csv --lambda 0.5 --out result --resume"
    run(line)
    assert "nothing to do" in run(line).err
    np.savetxt("kernel+1.csv", 2 * KERNEL)
    assert "nothing to do" not in run(line).err


def reseal(change, in_certificate=True):
    certificate, model = (
        json.loads(Path(f"result/{name}.json").read_text()) for name in ("certificate", "model")
    )
    change(model["encoding"]["operator"])
    if in_certificate:
        change(certificate["problem"]["operator"])
    Path("result/model.json").write_text(json.dumps(model))
    certificate["files"] = {name: file_digest(Path("result", name)) for name in certificate["files"]}
    Path("result/certificate.json").write_text(json.dumps(certificate | {"seal": seal_of(certificate)}))


@pytest.mark.parametrize(
    ("forgery", "words"),
    [
        ("sample", "fitted.npy, sample 8"),
        ("nan", "fitted.npy, sample 8"),
        ("shape", "fitted.npy: holds"),
        ("kernel", "primal"),
        ("model's kernel", "encoding.operator"),
        ("mask", "digest"),
    ],
)
def test_forgeries_fail(run, files, forgery, words):
    run("lasso signal.npy --dictionary convolve:kernel+1.csv --mask mask.npy --lambda 0.5 --out result")
    fitted = np.load("result/fitted.npy")
    fitted[7] += {"sample": 1e-9, "nan": np.nan}.get(forgery, 0)
    np.save("result/fitted.npy", fitted[None] if forgery == "shape" else fitted)
    changes = {"kernels": [{"real": (1.01 * KERNEL).tolist()}]} if "kernel" in forgery else {}
    if forgery == "mask":
        changes = {"mask": base64.b64encode(np.packbits(MASK[::-1])).decode()}
    reseal(lambda record: record.update(changes), in_certificate=forgery != "model's kernel")
    assert words in run("verify result signal.npy", code=1).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gaps.npy --dictionary dct", f"gaps.npy, sample {MASK.argmin() + 1}: is missing (NaN)"),
        ("signal.npy --mask mask.npy", "Add --dictionary"),
        ("signal.npy --dictionary dft", "choose identity, dct"),
        ("signal.npy --dictionary convolve", "convolve:FILE"),
        ("signal.npy --dictionary convolve:absent.npy", "absent.npy"),
        ("signal.npy --dictionary dct --mask kernel+1.csv", "kernel+1.csv: the mask has shape (4,)"),
        ("signal.npy --dictionary dct --mask signal.npy", "It must be 1 or True"),
        ("signal.npy --dictionary dct --missing drop", "Give them as --mask"),
        ("two.csv --dictionary dct", "Name the signal's with --target"),
        ("blank.csv --dictionary dct", "blank.csv, line 4: is blank"),
        ("signal.npy --dictionary convolve:blank.csv", "line 4: is blank. Delete it or, if a tap"),
        ("signal.npy --dictionary dct --scheduler local", "an operator has none stored"),
        ("short.wav --dictionary dct", "short.wav: damaged or cut short"),
        ("short.wav", "--dictionary"),
        (
            "signal.npy --dictionary convolve:kernel+1.csv --trace-file kernel+1.csv",
            "is an input of this run",
        ),
        ("signal.npy --dictionary dct --out .", "sparsefit did not write this"),
    ],
)
def test_refusals(run, files, line, words):
    Path("two.csv").write_text("a,b\n1,2\n3,4\n")
    Path("blank.csv").write_text("level\n1\n2\n\n4\n")
    wavfile.write("whole.wav", 8000, np.zeros(100, np.int16))
    Path("short.wav").write_bytes(Path("whole.wav").read_bytes()[:-40])
    np.save("fitted.npy", SIGNAL)
    assert words in " ".join(run(f"lasso {line} --lambda 1", code=2).err.split())


def test_what_numpy_has_masked_is_missing():
    with pytest.raises(InputError, match="leave it out with `mask`"):
        sparsefit.lasso(np.ma.array(SIGNAL, mask=~MASK), lam=1, dictionary="dct")


def test_the_plot_shows_the_signal_its_fit_and_the_atoms(tmp_path):
    fit = sparsefit.omp(SIGNAL, steps=5, dictionary="dct+gabor:16", mask=MASK)
    axes = fit.plot(tmp_path / "vector.png")
    seen, fitted = (line.get_ydata() for line in axes.lines)
    assert np.array_equal(seen, np.where(MASK, SIGNAL, np.nan), equal_nan=True)
    assert np.array_equal(fitted, fit.fitted())
    assert f"dct: {np.count_nonzero(fit.coef[:96])} of 96 atoms" in [
        own.get_title() for own in axes.figure.axes
    ]
    fit = sparsefit.lasso(IMAGE, lam=1, dictionary="wavelet:haar")
    images = [own.images[0].get_array() for own in fit.plot(tmp_path / "image.png").figure.axes[:3]]
    assert np.array_equal(images[0], IMAGE) and np.array_equal(images[1], fit.fitted())
    assert np.array_equal(images[2].filled(0).ravel(), np.abs(fit.coef))
