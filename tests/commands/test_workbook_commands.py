"""One table as CSV, Parquet and a workbook is the same data to every command."""

import pandas as pd
import pytest

import sparsefit
from examples import certificate, coefficients

pytestmark = pytest.mark.usefixtures("samples")
FORMS = {"csv": "penguins.csv", "parquet": "penguins.parquet", "xlsx": "penguins.xlsx --sheet Birds"}


def test_every_form_gives_one_result(run):
    frame = pd.read_csv("penguins.csv")
    frame.to_parquet("penguins.parquet")
    with pd.ExcelWriter("penguins.xlsx") as writer:
        frame.head(9).to_excel(writer, sheet_name="Sample")
        frame.to_excel(writer, sheet_name="Birds", index=False, startrow=2, startcol=1)
    for out, data in FORMS.items():
        run(f"lasso {data} --target body_mass_g --standardize --lambda 500 --missing mean --out {out}")
    expected = run("predict csv penguins.csv").out
    for out, data in FORMS.items():
        assert coefficients(out) == coefficients("csv")
        assert certificate(out)["problem"]["digest"] == certificate("csv")["problem"]["digest"]
        run(f"verify csv {data}")
        run(f"verify xlsx {data.split()[0]}")
        assert run(f"predict xlsx {data}").out == expected
    dataset = sparsefit.read("penguins.xlsx", sheet="Birds", target="body_mass_g", missing="mean")
    assert len(dataset.response) == 342
    assert len(sparsefit.load("csv").predict("penguins.xlsx", sheet="Sample")) == 9
