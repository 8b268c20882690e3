import numpy as np
import pytest

from sparsefit.kernels import compiled


def read(text, width=1):
    return compiled.read_decimal_lines(
        text.encode(), text.count("\n"), ord(","), ord("."), np.arange(width), width
    )


@pytest.mark.parametrize("style", ["{!r}", "{:.18e}", "{:.17g}", "{:.15g}", "{:.3E}"])
@pytest.mark.parametrize("spread", [3, 30, 320])
def test_numbers_are_correctly_rounded(style, spread, random):
    values = random.standard_normal(30_000) * 10.0 ** random.uniform(-spread, min(spread, 300), 30_000)
    cells = [style.format(value) for value in values.tolist()]
    assert read("\n".join(cells) + "\n")[:, 0].tolist() == list(map(float, cells))


def test_halfway_cases_and_odd_spellings(random):
    cells = [
        str(2**53 + 1),
        str(2**63 + 2**10),
        str(2**63 + 2**10 + 1),
        "9" * 19,
        "1e23",
        "1.",
        ".5",
        "-0",
        "1e-999",
    ]
    cells += [
        "0." + "0" * 40 + "7",
        "0" * 30,
        *(f"{whole}.5" for whole in random.integers(2**52, 2**53, 500)),
    ]
    assert read("\n".join(cells) + "\n")[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cell", ["", ".", "-", "1e", "1e+", "e5", "1e1000", "1" * 20, "1 ", "1.2.3", "--1", "1,2", "1\n"]
)
def test_anything_else_is_left_alone(cell):
    assert read(f"1000,2000\n3,{cell}\n", 2) is None


def test_random_text_is_read_as_python_reads_it_or_not_at_all(random):
    accepted = 0
    for _ in range(20_000):
        text = "".join(random.choice(list("0123456789..--+eE,\n"), random.integers(1, 7))) + "\n"
        if (table := read(text)) is not None:
            accepted += 1
            assert table[:, 0].tolist() == list(map(float, text.splitlines()))
    assert accepted > 1000
