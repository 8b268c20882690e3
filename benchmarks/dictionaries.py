"""Dictionaries beside PyLops' FISTA and a plain NumPy matching pursuit.

python benchmarks/dictionaries.py inpainting [IMAGE.png] | deconvolution | gabor

PyLops takes 1000 steps, and sparsefit is timed to the relative gap that those reach. Each time is the least
of a few runs. The command's is the whole process, with its files.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pylops

import sparsefit

STEPS = 1000
RUNS = 3
PURSUIT_STEPS = 300
# On Linux a child inherits the peak of its parent, so a small process starts the one that is measured.
MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def fastest(job, runs=RUNS):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def command(*words):
    line = [
        sys.executable,
        "-c",
        MEASURED,
        sys.executable,
        "-m",
        "sparsefit_cli",
        *map(str, words),
        "--quiet",
    ]
    seconds, megabytes = min(tuple(map(float, subprocess.check_output(line).split())) for _ in range(RUNS))
    return f"{seconds:.2f} s, {megabytes:.0f} MB"


def relative_gap(operator, y, coefficients, lam):
    residual = y - operator @ coefficients
    primal = residual @ residual / 2 + lam * np.abs(coefficients).sum()
    dual_point = residual / max(1, np.abs(operator.rmatvec(residual)).max() / lam)
    return (primal - (dual_point @ y - dual_point @ dual_point / 2)) / primal


def pylops_fista(name, folder, lam):
    """Its own operators, and the largest safe step. Return the job and what it solves."""
    warnings.simplefilter("ignore")
    signal = np.load(folder / "signal.npy")
    if name == "inpainting":
        seen = np.flatnonzero(np.load(folder / "mask.npy"))
        basis = pylops.signalprocessing.DWT2D(signal.shape, wavelet="db4", level=4).H
        operator, y, step = pylops.Restriction(signal.size, seen) @ basis, signal.ravel()[seen], 1.0
    else:
        kernel = np.load(folder / "kernel.npy")
        operator = pylops.signalprocessing.Convolve1D(
            len(signal), kernel, offset=len(kernel) // 2, method="direct"
        )
        y, step = signal, 1 / np.abs(np.fft.fft(kernel, 4096)).max() ** 2
    fista = pylops.optimization.sparsity.fista
    return lambda: fista(operator, y, niter=STEPS, eps=2 * lam, alpha=step, tol=0)[0].ravel(), operator, y


def race(name, folder, lam, **keywords):
    job, operator, y = pylops_fista(name, folder, lam)
    theirs, coefficients = fastest(job, 2)
    gap = relative_gap(operator, y, coefficients, lam)
    print(f"PyLops: {theirs:.2f} s to a gap of {gap:.1e}")
    signal, options = np.load(folder / "signal.npy"), [f"--{key}={own}" for key, own in keywords.items()]
    options += [f"--lambda={lam}", f"--out={folder / 'result'}"]
    for tol in (gap, 1e-8):
        ours, fit = fastest(lambda tol=tol: sparsefit.lasso(signal, lam=lam, tol=tol, **keywords))
        found = relative_gap(operator, y, fit.coef, lam)
        print(f"sparsefit: {ours:.3f} s ({theirs / ours:.1f}x) to a gap of {found:.1e} on PyLops' operator;")
        print("  the command", command("lasso", folder / "signal.npy", *options, f"--tol={tol}"))


def inpainting(folder, random, image_file="sample_data/scene.npy"):
    if image_file.endswith(".npy"):
        image = np.load(image_file).astype(float).repeat(2, axis=0).repeat(2, axis=1)
    else:
        import matplotlib.image

        image = matplotlib.image.imread(image_file)[::2, ::2].astype(float)
    np.save(folder / "signal.npy", image)
    np.save(folder / "mask.npy", random.permutation(image.size).reshape(image.shape) % 2 == 0)
    race("inpainting", folder, 0.03, dictionary="wavelet:db4:4", mask=folder / "mask.npy")


def deconvolution(folder, random):
    times = np.arange(-40, 41) * np.pi * 0.04
    kernel = (1 - 2 * times**2) * np.exp(-(times**2))
    kernel /= np.linalg.norm(kernel)
    spikes = np.zeros(100_000)
    spikes[random.choice(len(spikes), 2000, replace=False)] = random.standard_normal(2000)
    signal = np.convolve(spikes, kernel, "same") + 0.02 * random.standard_normal(len(spikes))
    np.save(folder / "signal.npy", signal)
    np.save(folder / "kernel.npy", kernel)
    lam = 0.02 * np.abs(np.correlate(signal, kernel, "same")).max()
    race("deconvolution", folder, lam, dictionary=f"convolve:{folder / 'kernel.npy'}")


def plain_pursuit(signal, lengths):
    """The usual loop: transform the whole residual, and take off its best cosine or sine."""
    margin = max(lengths)
    residual = np.pad(signal, margin)
    inside = np.pad(np.ones(len(signal)), margin)
    scales = []
    for length in lengths:
        hop, times = length // 2, np.arange(length) + 0.5
        window = 2 / length**0.5 * np.sin(np.pi * times / length)
        turns = np.exp(-1j * np.pi * np.arange(hop + 1) / length)
        turns[[0, -1]] *= 0.5**0.5
        frames = np.lib.stride_tricks.sliding_window_view(residual[margin - hop :], length)[::hop]
        scales.append((length, times, window, turns, frames[: -(-len(signal) // hop) + 1]))
    for _ in range(PURSUIT_STEPS):
        best = (0.0,)
        for length, times, window, turns, frames in scales:
            sizes = np.abs((np.fft.rfft(frames * window) * turns).view(float))
            frame, slot = divmod(int(sizes.argmax()), length + 2)
            if sizes[frame, slot] > best[0]:
                best = sizes[frame, slot], length, times, window, frame, slot
        _, length, times, window, frame, slot = best
        part = slice(margin + (frame - 1) * length // 2, margin + (frame + 1) * length // 2)
        atom = inside[part] * window * (np.cos, np.sin)[slot % 2](2 * np.pi * (slot // 2) / length * times)
        residual[part] -= (atom @ residual[part]) / (atom @ atom) * atom
    return residual @ residual


def gabor(folder, random):
    for rate, lengths in (
        (8000, [256]),
        (8000, [64, 256, 1024]),
        (44100, [1024]),
        (44100, [256, 1024, 4096]),
    ):
        times = np.arange(rate) / rate
        signal = 0.01 * random.standard_normal(rate)
        for start, pitch in zip(random.uniform(0.05, 0.7, 12), random.uniform(150, 2000, 12), strict=True):
            signal += (
                (times > start) * np.exp(-20 * np.abs(times - start)) * np.sin(2 * np.pi * pitch * times)
            )
        spec = "gabor:" + ",".join(map(str, lengths))
        theirs, energy = fastest(partial(plain_pursuit, signal, lengths), 5)
        ours, fit = fastest(partial(sparsefit.mp, signal, steps=PURSUIT_STEPS, dictionary=spec), 5)
        np.save(folder / "signal.npy", signal)
        options = [f"--dictionary={spec}", f"--steps={PURSUIT_STEPS}", f"--out={folder / 'result'}"]
        print(f"{rate} samples, {spec}: NumPy {theirs:.3f} s to an energy of {energy:.6g};")
        print(f"  sparsefit {ours:.3f} s ({theirs / ours:.1f}x) to {fit.certificate.residual_energy:.6g};")
        print("  the command", command("mp", folder / "signal.npy", *options))


if __name__ == "__main__":
    case, *arguments = sys.argv[1:]
    cases = {"inpainting": inpainting, "deconvolution": deconvolution, "gabor": gabor}
    with tempfile.TemporaryDirectory() as scratch:
        cases[case](Path(scratch), np.random.default_rng(0), *arguments)
