"""A random table, saved in a random style, gives back its own numbers or is refused."""

import csv
import io
import random

import numpy as np
import pytest

from sparsefit.errors import InputError

TOWNS = ["Bern", "Zürich", "Le Locle", "Biel, Bienne", 'the "Rock"', "two\nlines", "a;b"]


def random_column(chance, rows):
    """Return the numbers, and how many decimals they are written with."""
    places, size = chance.choice([0, 1, 2, 3, 3, 6]), chance.choice([1, 9, 900, 9000, 9e6])
    return [round(chance.uniform(-size * chance.randrange(2), size), places) for _ in range(rows)], places


def saved_table(chance):
    rows, delimiter = chance.choice([1, 2, 5, 40, 400]), chance.choice(",,;;\t| ")
    decimal = chance.choice(".,")
    thousands = chance.choice(["", "", "'", "\u00a0", ".,".replace(decimal, "")])
    numbers = {name: random_column(chance, rows) for name in "yabc"[: chance.randint(2, 4)]}
    marks = str.maketrans({".": decimal, ",": thousands})
    cells = {
        name: [f"{value:,.{places}f}".translate(marks) for value in values]
        for name, (values, places) in numbers.items()
    }
    cells["town"] = chance.choices(chance.sample(TOWNS, 3), k=rows)
    cells["codes"] = chance.choices(chance.choice([["1,2", "3"], ["1.1", "2.4"], ["u"]]), k=rows)
    order = chance.sample(sorted(cells), len(cells))
    line_end = chance.choice(["\n", "\r\n"])
    text = io.StringIO(newline="")
    text.write(chance.choice(["", "", f"Results{line_end}{line_end}"]))
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerow(order)
    for row in zip(*(cells[name] for name in order), strict=True):
        writer.writerows([row, *[[]] * (chance.random() < 0.01)])
    content = text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    # Without semicolons, 1.234 is a decimal by custom unless some other number shows the mark.
    is_unknowable = decimal == "," and delimiter != ";" and (thousands == "." or delimiter == ",")
    if is_unknowable and not any(places not in (0, 3) for _, places in numbers.values()):
        return saved_table(chance)
    return content, {name: values for name, (values, _) in numbers.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_same_numbers_or_a_refusal(files, seed):
    chance, refused = random.Random(seed), 0
    for _ in range(100):
        content, numbers = saved_table(chance)
        try:
            dataset = files.read(content, limit=chance.choice([None, 1 << 16]), id="town", drop=["codes"])
        except InputError:
            refused += 1
            continue
        found = dict(zip(dataset.names, np.transpose(files.dense(dataset.matrix)).tolist(), strict=True))
        assert {**found, "y": dataset.response.tolist()} == numbers, content
    assert refused < 20  # Most have spaces for delimiters and inside cells too.
