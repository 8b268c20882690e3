"""Joint, multinomial and Cox fits get the same data from every kind of source."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsefit
from examples import certificate

FEATURES = ["a", "b", "c"]
COX = "--loss cox --target time --event died"
# The command's options, the response's columns, and the same in keywords.
MODELS = {
    "joint": ("--joint --target u,v", ["u", "v"], {"joint": True}),
    "multinomial": ("--loss multinomial --target kind", "kind", {"loss": "multinomial"}),
    "cox": (f"{COX} --ties breslow --strata site", ["time", "died"], {"loss": "cox", "ties": "breslow"}),
}
PLAIN = "--features a,b,c --standardize"


def rows(count, random):
    frame = pd.DataFrame(random.integers(-200, 200, (count, 3)) / 64, columns=FEATURES)
    scores = np.column_stack([frame.a, frame.b, -frame.a]) + random.gumbel(size=(count, 3))
    return frame.assign(
        u=np.round(64 * scores[:, 0]) / 64,
        v=np.round(64 * scores[:, 2]) / 64,
        kind=np.array(["elm", "ash", "oak"])[scores.argmax(axis=1)],
        time=np.ceil(8 * random.exponential(np.exp(-frame.a / 2))),
        died=(random.uniform(size=count) < 0.7).astype(int),
        site=random.choice(["north", "east", "west"], count),
        sex=random.choice(["f", "m"], count),
    )


@pytest.fixture(autouse=True)
def frame(run, random):
    frame = rows(60, random)
    frame.to_csv("table.csv", index=False)
    return frame


def from_arrays(frame, model, **keywords):
    _, response, own = MODELS[model]
    if model == "cox":
        keywords["strata"] = frame.site.to_numpy()
    A, y = frame[FEATURES].to_numpy(), frame[response].to_numpy()
    return sparsefit.lasso(A, y, 2.0, standardize=True, **own, **keywords)


def assert_same(found, expected):
    assert found.certificate.problem["digest"] == expected.certificate.problem["digest"]
    assert np.count_nonzero(expected.coef)
    assert found.coef == pytest.approx(expected.coef, abs=1e-4)


def write_shards(frame, folder, parts):
    Path(folder).mkdir()
    for number, part in enumerate(np.array_split(np.arange(len(frame)), parts)):
        frame.iloc[part].to_parquet(f"{folder}/part-{number}.parquet", index=False)


@pytest.mark.parametrize("source", ["table.csv", "table.xlsx", "shards"])
@pytest.mark.parametrize("model", MODELS)
def test_a_table_gives_the_fit_of_its_arrays(run, frame, model, source):
    if source == "shards":
        write_shards(frame.astype({"died": bool}), source, 3)
    elif source == "table.xlsx":
        frame.astype({"died": bool}).to_excel(source, index=False)
    run(f"lasso {source} {MODELS[model][0]} {PLAIN} --lambda 2 --out result")
    assert_same(sparsefit.load("result"), from_arrays(frame, model))
    run("verify result", source)


@pytest.mark.parametrize("model", MODELS)
def test_an_archive_gives_the_fit_of_its_arrays(run, frame, model):
    options = {"joint": "--joint", "multinomial": "--loss multinomial"}
    options["cox"] = "--loss cox --ties breslow --strata site"
    y = np.array(frame[MODELS[model][1]].to_numpy().tolist())
    np.savez("all.npz", A=frame[FEATURES], y=y, site=frame.site.tolist())
    run(f"lasso all.npz {options[model]} --standardize --lambda 2 --out result")
    assert_same(sparsefit.load("result"), from_arrays(frame, model))
    run("verify result all.npz")


@pytest.mark.parametrize("model", MODELS)
def test_a_frame_gives_the_fit_of_its_arrays(run, frame, model):
    _, response, keywords = MODELS[model]
    if model == "cox":
        response, keywords = "time", keywords | {"event": "died", "strata": "site"}
    fit = sparsefit.lasso(frame, response, 2.0, features=FEATURES, standardize=True, **keywords)
    assert_same(fit, from_arrays(frame, model))
    assert sparsefit.verify(fit, frame).failures == []
    fit.save("result")
    run("verify result table.csv")


def test_events_and_strata_may_come_apart_from_the_table(run, frame):
    expected = from_arrays(frame, "cox")
    frame[[*FEATURES, "time"]].to_csv("bare.csv", index=False)
    frame[["site"]].to_csv("site.csv", index=False)
    np.save("died.npy", frame.died == 1)
    np.savez("all.npz", A=frame[FEATURES], y=frame.time, died=frame.died == 1, site=frame.site.tolist())
    model = "--loss cox --ties breslow --standardize --lambda 2 --out result"
    for source, options in (
        ("bare.csv", "--target time --event died.npy --strata site.csv"),
        ("all.npz", "--event died --strata site"),
    ):
        run(f"lasso {source} {options} {model}")
        assert_same(sparsefit.load("result"), expected)
        run("verify result", source)
        assert len(run("predict result", source).table()) == 60
    keywords = {"event": frame.died == 1, "strata": frame.site, **MODELS["cox"][2]}
    for A in (frame[FEATURES], frame[FEATURES].to_numpy()):
        fit = sparsefit.lasso(A, frame.time, 2.0, standardize=True, **keywords)
        assert_same(fit, expected)
        assert sparsefit.verify(fit, A, frame.time, event=frame.died).failures == []
    pair = frame[["time", "died"]].astype({"died": bool})
    del keywords["event"]
    assert_same(sparsefit.lasso(frame[FEATURES], pair, 2.0, standardize=True, **keywords), expected)


@pytest.mark.parametrize("model", MODELS)
def test_paths_and_curves_verify_and_coefficients_certify(run, model):
    problem = f"table.csv {MODELS[model][0]} {PLAIN}"
    for job in ("path", "cv --folds 3"):
        run(f"{job} {problem} --n-lambdas 4 --min-ratio 0.05 --out result")
        run("verify result table.csv")
    run(f"lasso {problem} --lambda 2 --out result")
    run(f"certify {problem} --lambda 2 --coefficients result/coefficients.csv")
    run(f"certify {problem} --lambda 3 --coefficients result/coefficients.csv", code=1)


def test_the_digest_knows_the_strata_and_not_their_names(run, frame):
    run(f"lasso table.csv {MODELS['cox'][0]} {PLAIN} --lambda 2 --out result")
    renamed = frame.assign(site=frame.site.map({"north": 1, "east": 3, "west": 2}))
    assert_same(from_arrays(renamed, "cox"), sparsefit.load("result"))
    frame.assign(site=np.roll(frame.site, 1)).to_csv("moved.csv", index=False)
    assert "digest" in run("verify result moved.csv", code=1).err


@pytest.mark.parametrize("column", ["time", "died", "site"])
def test_gaps_follow_the_rule_for_missing_values(run, frame, column):
    frame.assign(**{column: frame[column].where(frame.index != 4)}).to_csv("gaps.csv", index=False)
    line = f"lasso gaps.csv {MODELS['cox'][0]} {PLAIN} --lambda 2 --out result"
    assert f"gaps.csv, line 6, column '{column}'" in run(line, code=2).err
    for rule in ("drop", "mean"):
        run(f"{line} --missing {rule}")
        assert_same(sparsefit.load("result"), from_arrays(frame.drop(4), "cox"))


def test_a_gap_in_strata_beside_a_frame_drops_its_row(frame):
    keywords = {"event": "died", "strata": frame.site.where(frame.index != 4), **MODELS["cox"][2]}
    fit = sparsefit.lasso(frame, "time", 2.0, features=FEATURES, standardize=True, missing="drop", **keywords)
    assert_same(fit, from_arrays(frame.drop(4), "cox"))
    assert sparsefit.verify(fit, frame).failures == []


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"died": [1, 1, 2] * 20}, COX, "bad.csv, line 4, column 'died': the event is 2. Recode it as 1"),
        ({"died": ["dead", "alive"] * 30}, COX, "line 2, column 'died': the event is 'dead'. Recode"),
        ({"died": 0}, COX, "bad.csv, column 'died': no row has an event"),
        ({"time": [3, -1] * 30}, COX, "bad.csv, line 3, column 'time': the time is -1. A time cannot be"),
        ({}, "--loss cox --target time", "Give both, or fit with --event"),
        ({}, "--loss cox --target time,u --event died", "with --event it is the time alone"),
        ({}, "--loss cox --target time --event time", "both the response and the event"),
        ({}, "--loss cox --target time --event dead", "'dead': is neither a file nor a column"),
        ({}, "--target time --event died", "--event applies only to --loss cox"),
        ({}, "--target time --strata site", "--strata applies only to --loss cox"),
        ({}, "--target kind --loss logistic", "For more, use --loss multinomial"),
        ({"kind": range(60)}, MODELS["multinomial"][0], "has 60 labels in 60 rows"),
        ({"kind": ["elm", "oak", "oak."] * 20}, MODELS["multinomial"][0], "'oak', 'oak.' look like one"),
        ({"site": ["east", "east."] * 30}, MODELS["cox"][0], "'east', 'east.' look like one"),
        ({"kind": "elm"}, MODELS["multinomial"][0], "column 'kind': has 1 label ('elm')"),
    ],
)
def test_a_bad_response_is_refused_with_its_place(run, frame, change, options, message):
    frame.assign(**change).to_csv("bad.csv", index=False)
    assert message in run(f"lasso bad.csv {options} {PLAIN} --lambda 2", code=2).err


def test_events_may_be_a_categorical_but_not_words(frame):
    keywords = {"lam": 2.0, "standardize": True, "strata": frame.site, **MODELS["cox"][2]}
    table = frame[[*FEATURES, "time", "died"]].astype({"died": "category"})
    assert_same(sparsefit.lasso(table, "time", event="died", **keywords), from_arrays(frame, "cox"))
    for A in (frame[FEATURES], frame[FEATURES].to_numpy()):
        with pytest.raises(sparsefit.InputError, match=r"row 1: the event is 'dead'\. Recode"):
            sparsefit.lasso(A, frame.time, event=["dead", "alive"] * 30, **keywords)


def test_times_and_events_are_not_taken_for_two_responses():
    data = sparsefit.read("table.csv", "time", event="died", features=FEATURES, loss="cox")
    with pytest.raises(sparsefit.InputError, match='only to `loss="cox"`'):
        sparsefit.lasso(data, lam=2.0)


def test_labels_that_look_alike_may_be_declared(run, frame):
    frame = frame.assign(kind=frame.kind.replace("elm", "oak."))
    frame.to_csv("twins.csv", index=False)
    fit = sparsefit.lasso(frame, "kind", 2.0, features=FEATURES, categorical="kind", loss="multinomial")
    assert fit.labels == ["ash", "oak", "oak."]
    assert sparsefit.verify(fit, frame).failures == []
    run("verify", fit.save("result").path, "twins.csv")


def test_cox_gives_a_factor_of_two_levels_one_indicator(run):
    run(f"lasso table.csv {COX} --features a,sex --lambda 0 --out result")
    assert sparsefit.load("result").features == ["a", "sex=m"]
    run("verify result table.csv")


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ("--joint --target u,v", "0.5*||Y - A B||_F^2 + lambda*sum_j ||B_j||"),
        ("--joint --target u,v --solver group-lasso --group-size 3", "lambda*sum_g ||B_g||_F"),
        ("--loss multinomial --target kind", "(A B)_i,y_i) + lambda*||B||_1"),
        ("--loss multinomial --target kind --group-size 3", "lambda*sum_gk ||B_gk||"),
        (MODELS["cox"][0], "0.5*cox_deviance(time, event, A b, ties=breslow, strata) + lambda*||b||_1"),
    ],
)
def test_the_objective_says_what_was_solved(run, options, formula):
    run(f"path table.csv {options} --features a,b,c --lambdas 2 --out result")
    assert certificate("result")["objective"].endswith(formula)


@pytest.mark.parametrize("model", MODELS)
def test_shards_that_stay_on_disk_give_the_fit_in_memory(run, random, model):
    frame = rows(3000, random)
    write_shards(frame, "shards", 3)
    assert not isinstance(
        sparsefit.read("shards", "u", features=FEATURES, memory_limit=120_000).matrix, np.ndarray
    )
    run(f"lasso shards {MODELS[model][0]} {PLAIN} --lambda 2 --memory-limit 120KB --out result")
    assert_same(sparsefit.load("result"), from_arrays(frame, model))
    run("verify result shards --memory-limit 120KB")


@pytest.mark.parametrize("model", MODELS)
def test_factors_are_fitted_and_verified(run, model):
    run(f"lasso table.csv {MODELS[model][0]} --features a,sex --standardize --lambda 0.5 --out result")
    assert sparsefit.load("result").features == ["a", "sex=m"]
    run("verify result table.csv")


@pytest.mark.parametrize("model", MODELS)
def test_shards_on_a_cluster_give_the_fit_in_memory(run, frame, model):
    write_shards(frame, "shards", 3)
    run(f"lasso shards {MODELS[model][0]} {PLAIN} --lambda 2 --scheduler local --threads 1 --out result")
    assert_same(sparsefit.load("result"), from_arrays(frame, model))


@pytest.mark.parametrize("model", MODELS)
def test_saved_results_open_whole(run, model):
    saved = Path(__file__).parents[1] / "saved_results/2"
    run("verify", saved / model, saved / "patients.csv")
    run("show", saved / model)
    times = ["--times", "2,5"] if model == "cox" else []
    assert len(run("predict", saved / model, saved / "patients.csv", *times).table()) == 40
