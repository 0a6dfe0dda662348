"""Columns keep their meaning, or the command stops and names the cell."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerneltrick
from tests.support.tables import evaluate, fit, orchards, predict, saved, types

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def encoded(**cells):
    return kerneltrick.load("model.ktm").transform(pd.DataFrame(cells))[:, 0]


@pytest.mark.parametrize("odd", ["<1.0", "ND", "> 200", "5k"])
def test_numbers_among_other_spellings_stop(odd):
    levels = np.random.default_rng(0).uniform(1, 9, 90).round(1).astype(str).astype(object)
    levels[5::6] = odd
    path = saved(orchards().assign(level=levels))
    for target in "fruit", "level":
        error = fit(path, target=target).error
        assert f"row 7, column 'level': {odd!r} is not a number" in error
        assert "--gaps" in error
    assert types(fit(path, "--gaps", odd).facts)["level"] == "number"
    facts = fit(path, "--gaps", odd, target="level").facts
    assert (facts["task"], facts["rows"]) == ("regression", 75)


def test_a_few_codes_with_words_are_categories():
    path = saved(orchards().assign(children=["0", "1", "2", "3+", "0"] * 18))
    assert types(fit(path).facts)["children"] == "category"


def test_ages_and_times_are_used_but_row_numbers_are_not():
    rng = np.random.default_rng(0)
    minutes = rng.permutation(1440)[:48]
    frame = pd.DataFrame({"at": [f"{m // 60:02}:{m % 60:02}" for m in minutes]}).assign(
        age=rng.permutation(48) + 18,
        height=rng.permutation(48) + 150,
        n=rng.permutation(60)[:48],
        y=minutes > 720,
    )
    found = types(fit(saved(frame), target="y").facts)
    assert found == {"at": "number", "age": "number", "height": "number", "n": "identifier"}
    spellings = [["00:30", "13:45"], ["12:30 AM", "1:45 pm"], ["0:30:00", "0 days 13:45:00"]]
    first, *others = (encoded(at=times, age=30, height=170) for times in spellings)
    assert_allclose(others, [first] * 2)
    assert "another scale" in predict(saved(frame.assign(at=0.5))).error


def test_na_in_a_target_is_a_gap_unless_it_is_a_code():
    def classes(labels, *options):
        frame = orchards().assign(y=np.resize(labels, 90))
        return fit(saved(frame), "--ignore", "fruit", *options, target="y")

    facts = classes(["male", "female"] * 4 + ["NA"]).facts
    assert (facts["classes"], facts["rows"]) == (["female", "male"], 80)
    assert "Left out for lack of a target ('NA'): rows 10, 19" in facts["notes"][0]
    assert evaluate("table.csv").facts["score"]["rows"] == 80
    assert "NA" in kerneltrick.load("model.ktm").schema.used[2].categories
    assert classes(["EU", "NA", "AS"]).facts["classes"] == ["AS", "EU", "NA"]
    assert classes(["+", "-", "None"]).facts["rows"] == 90
    assert "row 3, column 'y': 'NA' could be a gap" in classes(["APAC", "NA", "EMEA"]).error
    assert classes(["APAC", "NA", "EMEA"], "--categorical", "y").facts["rows"] == 90
    assert classes(["APAC", "NA", "EMEA"], "--gaps", "NA").facts["rows"] == 60


def test_a_full_stop_makes_no_new_category():
    frame = orchards()
    frame.loc[2, "fruit"] = "pear."
    facts = fit(saved(frame)).facts
    assert (len(facts["classes"]), facts["notes"]) == (3, ["Read in 'fruit': 'pear.' as 'pear'."])
    stopped = orchards().assign(fruit=lambda f: f.fruit + ".", region=lambda f: f.region + ".")
    assert evaluate(saved(stopped, "new.csv")).facts == evaluate("table.csv").facts
    note = predict(saved(frame.replace({"Süd": "Sud"}), "new.csv")).err
    assert "'Sud' in row" in note
    assert "training had 'Süd'" in note


@pytest.mark.parametrize("codes", [["3.1", "3.10", "3.2"], ["7", "007", "8"]])
def test_codes_that_are_equal_numbers_stay_distinct(codes):
    frame = pd.DataFrame({"version": codes * 20, "y": list("abc") * 20})
    assert fit(saved(frame), "--categorical", "version", target="y").facts["score"]["value"] == 1
    assert list(predict("table.csv").frame.prediction) == list(frame.y)


def test_percentages_are_read_on_the_training_scale():
    shares = np.random.default_rng(0).integers(1, 100, 60)
    percent, fractions, points = [f"{share}%" for share in shares], shares / 100, shares
    for trained in percent, fractions, points:
        fit(saved(pd.DataFrame({"share": trained, "y": shares > 50})), target="y")
        for given in (fractions, points) if trained is percent else (percent,):
            assert_allclose(encoded(share=given[:9]), encoded(share=trained[:9]))
    fit(saved(pd.DataFrame({"share": percent, "y": shares > 50})), target="y")
    assert list(predict(saved(pd.DataFrame({"share": [5, 90]}))).frame.prediction) == [False, True]
    assert (
        "row 2, column 'share': '5' may be on" in predict(saved(pd.DataFrame({"share": [5]}))).error
    )


@pytest.mark.parametrize(("usual", "odd"), [("{}%", "7"), ("${}", "€7"), ("{} kg", "7 lb")])
def test_mixed_units_stop(usual, odd):
    frame = orchards().assign(size=[usual.format(k % 40 + 1) for k in range(90)])
    assert types(fit(saved(frame)).facts)["size"] == "number"
    frame.loc[7, "size"] = odd
    for result in predict(saved(frame)), fit("table.csv"):
        assert f"row 9, column 'size': {odd!r}" in result.error


def test_a_count_is_regressed_only_if_it_is_ordered():
    rng, count = np.random.default_rng(0), np.arange(1000) % 100 + 1

    def task(x):
        return fit(saved(pd.DataFrame({"x": x, "y": count})), target="y").facts["task"]

    assert task(np.sin(count / 10) + rng.normal(0, 0.3, 1000)) == "regression"
    assert task(rng.normal(size=1000)) == "regression"
    assert task(rng.normal(size=101)[count] + rng.normal(0, 0.01, 1000)) == "classification"


@pytest.mark.parametrize(("first", "last"), [(1970, 1999), (1935, 2005), (2010, 2045)])
def test_years_of_two_digits_fall_among_the_training_dates(first, last):
    days = pd.Series(pd.date_range(str(first), str(last), 61).normalize()).sample(
        60, random_state=0
    )
    for trained in "%d/%m/%y", "%Y-%m-%d":
        fit(
            saved(pd.DataFrame({"born": days, "y": days > days.median()}), date_format=trained),
            target="y",
        )
        spellings = [days.dt.strftime(form) for form in ("%Y-%m-%d", "%d-%b-%y", "%d/%m/%y")]
        full, *others = (encoded(born=texts) for texts in spellings)
        assert_allclose(others, [full] * 2)
        assert abs(full.mean()) < 1e-9
