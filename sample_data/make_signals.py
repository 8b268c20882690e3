"""Make the signals in this folder, which are all synthetic."""

from pathlib import Path

import numpy as np
from scipy.io import wavfile

FOLDER = Path(__file__).parent
RATE = 8000


def scene() -> np.ndarray:
    """A house among hills under a sun, in shades from 0 to 1."""
    down, across = np.mgrid[:512, :512] / 512
    image = 0.55 + 0.4 * down
    image[np.hypot(down - 0.2, across - 0.75) < 0.1] = 1.0
    image = np.where(down > 0.55 + 0.08 * np.sin(7 * across), 0.45 + 0.1 * across, image)
    image = np.where(
        down > 0.75 + 0.06 * np.cos(5 * across), 0.3 + 0.05 * np.sin(40 * (across + down)), image
    )
    image[(np.abs(across - 0.3) < 0.14) & (np.abs(down - 0.68) < 0.12)] = 0.9
    image[(down < 0.56) & (down > 0.38 + np.abs(across - 0.3))] = 0.15
    image[(np.abs(across - 0.34) < 0.035) & (np.abs(down - 0.73) < 0.07)] = 0.1
    return image.reshape(128, 4, 128, 4).mean(axis=(1, 3)).astype(np.float16)


def notes() -> np.ndarray:
    """A second of four plucked notes, each with an overtone, and a click."""
    times = np.arange(RATE) / RATE
    sound = 0.3 * np.exp(-3000 * np.abs(times - 0.9))
    for start, pitch in ((0.05, 523), (0.25, 659), (0.45, 784), (0.65, 1047)):
        since = np.maximum(times - start, 0)
        phases = 2 * np.pi * pitch * since
        sound += 0.4 * np.exp(-12 * since) * (np.sin(phases) + 0.4 * np.sin(2 * phases))
    return np.round(32767 * sound).astype(np.int16)


if __name__ == "__main__":
    np.save(FOLDER / "scene.npy", scene())
    wavfile.write(FOLDER / "notes.wav", RATE, notes())
