"""Predictions, folders, tables and plots of fits with several outputs."""

import csv
import json

import numpy as np
import pytest
from scipy.special import softmax

import sparsefit
from sparsefit.results.coefficients import parse_coefficients
from sparsefit.results.csv_text import CsvText
from sparsefit.results.tables import read_table

LABELS = ["=a", "b", "c"]


@pytest.fixture
def data(random):
    A = random.normal(size=(60, 7))
    Y = A[:, [1, 4]] @ np.array([[2.0, -1.0, 0.5], [0.0, 1.0, -1.5]]) + 0.5 * random.normal(size=(60, 3))
    return A, Y, np.array(LABELS)[Y.argmax(axis=1)]


def test_joint_predictions_have_an_axis_of_outputs(data, random):
    A, Y, _ = data
    offset = random.normal(size=60)
    fit = sparsefit.lasso(A, Y, lam=20, joint=True, intercept=True, offset=offset)
    wanted = A @ fit.coef.T + fit.intercept + offset[:, None]
    assert fit.predict(A, offset=offset) == pytest.approx(wanted)
    gapped = A.copy()
    gapped[0, 1] = gapped[1, 0] = np.nan  # Only the first is in a column that is used.
    wanted[0] = np.nan
    assert fit.predict(gapped, offset=offset, missing="drop") == pytest.approx(wanted, nan_ok=True)


def test_a_path_gives_probabilities_by_point_and_label(data):
    A, _, labels = data
    path = sparsefit.path(A, labels, loss="multinomial", intercept=True, lambdas=[1000, 8, 2])
    fitted = np.einsum("ij,pkj->ipk", A, path.coef.toarray().reshape(3, 3, 7)) + path.intercept
    assert path.predict(A) == pytest.approx(softmax(fitted, axis=2))
    assert path.predict(A, lam=8) == pytest.approx(softmax(fitted[:, 1], axis=1))
    empty = path.predict({"x1": [1.0]}, lam=1000)
    assert empty[0] == pytest.approx([np.mean(labels == label) for label in LABELS])
    assert {event.column for event in path.events[:2]} == {1, 4}
    assert path.named_coef[8]["=a"]["x2"] == path.coef[1, 1]
    assert list(path.table()) == ["lambda", "response", "feature", "coefficient", "effect"]
    assert {len(column.shape) for column in path.points.values()} == {1}


@pytest.mark.parametrize("container", ["csv", "parquet", "npz"])
@pytest.mark.parametrize("job", ["lasso", "path", "cv"])
@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_a_folder_holds_every_output(data, tmp_path, loss, job, container):
    A, Y, labels = data
    level = {"lam": 5} if job == "lasso" else {"lambdas": [20, 5]}
    response = Y if loss == "squared" else labels
    fit = getattr(sparsefit, job)(A, response, loss=loss, joint=loss == "squared", intercept=True, **level)
    fit.save(tmp_path, format=container)
    saved = sparsefit.load(tmp_path)
    assert np.array_equal(saved.predict(A), fit.predict(A))
    assert saved.named_coef == fit.named_coef
    texts = {"feature"} | ({"response"} if loss == "multinomial" else set())
    path = tmp_path / f"coefficients.{container}"
    table = read_table(path, texts, path.read_bytes())
    rows, intercepts = parse_coefficients(table, saved.model_file, CsvText(container != "csv").guard)
    assert np.array_equal(rows.to_scipy().toarray(), fit.model.rows.to_scipy().toarray())
    assert np.array_equal(intercepts, fit.model.intercepts)


def test_the_table_names_each_label(data, tmp_path):
    A, _, labels = data
    fit = sparsefit.lasso(A, labels, lam=8, loss="multinomial", joint=True, intercept=True)
    fit.save(tmp_path)
    with (tmp_path / "coefficients.csv").open() as file:
        lines = list(csv.reader(file))
    assert lines[0] == ["response", "feature", "coefficient"]
    assert lines[1] == ["'=a", "(intercept)", repr(fit.intercept[0].item())]
    assert lines[11] == ["b", "x2", repr(fit.coef[1, 1].item())]
    assert "3 labels, lambda 8, 2 of 7 features ('x5', 'x2')" in repr(fit)
    axes = fit.plot(tmp_path / "bars.png")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == LABELS
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(
        (fit.coef * A.std(axis=0))[:, [4, 1]].ravel()
    )


@pytest.mark.parametrize("change", [{"outputs": 2}, {"outputs": None}, {"labels": ["a", "b"]}, {"width": 2}])
def test_outputs_that_do_not_fit_are_damage(data, tmp_path, change):
    A, _, labels = data
    sparsefit.lasso(A, labels, lam=8, loss="multinomial").save(tmp_path)
    model = tmp_path / "model.json"
    model.write_text(json.dumps(json.loads(model.read_text()) | change))
    with pytest.raises(sparsefit.InputError, match="is damaged"):
        sparsefit.load(model)
