"""Every row of a table is used, or is named with the reason."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from kerneltrick.tables._reading import layout
from tests.support.tables import fit, orchards, predict, read, saved, written

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def sales(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(10, 90, (rows, 2)).round(1), columns=["staff", "area"])
    shops = [f"shop {k}" for k in range(rows)]
    return frame.assign(y=(3 * frame.staff + frame.area).round(1), shop=shops).iloc[:, [3, 0, 1, 2]]


def summary(frame, how, label):
    return frame.iloc[:, 1:].agg(how).round(2).to_frame().T.assign(shop=label)[frame.columns]


def left_out(path, **options):
    return [row for rows in read(path, **options).source.left_out.values() for row in rows]


@pytest.mark.parametrize("target", ["grade", 7])
def test_a_header_of_numbers(target):
    rng = np.random.default_rng(0)
    spectra = pd.DataFrame(rng.random((60, 6)).round(3), columns=range(400, 412, 2))
    frame = spectra.assign(grade=np.where(spectra[400] > 0.5, "A", "B"))
    assert fit(saved(frame), target=target).facts["rows"] == 60
    expected = predict("table.csv").frame[:3]
    for new in frame[:3], spectra[:3], spectra.iloc[:3, ::-1]:
        pd.testing.assert_frame_equal(predict(saved(new, "new.csv")).frame, expected)


def test_headerless_words_keep_their_first_row():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["red", "green", "blue"], (60, 3)))
    assert fit(saved(frame, header=False), target=3).facts["rows"] == 60
    assert len(predict(written("red,green\nblue,red\n", "new.csv")).frame) == 2


def test_rows_with_many_gaps_are_neither_titles_nor_notes():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 6))).assign(y=np.arange(30) % 2)
    frame.insert(0, "kind", ["New York", "Oslo", "Bern"] * 10)
    frame.iloc[0, 2:], frame.iloc[-1, 1:] = np.nan, np.nan
    assert len(read(saved(frame, header=False)).rows) == 30


def test_a_label_given_as_the_target_is_no_header():
    assert "has no column 'pear'" in fit(saved(orchards()), target="pear").error


@pytest.mark.parametrize("closing", ['20" screen', 'screen of 20"'])
@pytest.mark.parametrize("separator", "\t,")
def test_stray_quotes_swallow_no_rows(separator, closing):
    frame = orchards().assign(remark="fine, thanks" if separator == "\t" else "fine")
    frame.loc[[20, 50], "remark"] = '"Too small', closing
    path = saved(frame, sep=separator, quoting=csv.QUOTE_NONE)
    error = fit(path).error
    assert "row 22: a quote joins it to row 52" in error
    assert "--no-quotes" in error
    assert fit(path, "--no-quotes").facts["rows"] == 90
    assert len(predict(path).frame) == len(predict(saved(frame, "new.csv", sep=";")).frame) == 90


def test_line_breaks_within_quotes_stay_in_their_cell():
    frame = pd.DataFrame({"x": range(12), "address": "1 High St\nBath, Avon\nBA1, UK"})
    assert list(read(saved(frame)).cells[1]) == list(frame.address)
    frame = frame.assign(address="a\nb,c")
    with pytest.raises(ValueError, match="give --quotes"):
        read(saved(frame))
    assert list(read("table.csv", quotes=True).cells[1]) == list(frame.address)


def test_further_headers_are_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 6, (60, 2)), columns=["q1", "q2"])
    header, *rows = frame.assign(y=np.where(frame.q1 > 3, "yes", "no")).to_csv(index=False).split()
    questions = "How old is it?,How good is it?,Would you buy it?"
    facts = fit(
        written("\n".join([header, questions, *rows[:30], header, *rows[30:]])), target="y"
    ).facts
    assert (facts["rows"], facts["classes"]) == (60, ["no", "yes"])
    assert sorted(facts["rows_left_out"].values()) == [[2], [33]]
    assert len(predict("table.csv").frame) == 60
    path = written("\n".join([header, *rows[:30], "Q1,Q2,Y", *rows[30:]]))
    assert "row 32, column 'q1'" in fit(path, target="y").error
    assert fit(path, "--skip-rows", 32, target="y").facts["rows"] == 60


@pytest.mark.parametrize("hows", [["sum"], ["mean"], ["sum", "mean"], ["mean", "sum"]])
@pytest.mark.parametrize("label", ["Total", "合計", "Keskiarvo"])
def test_totals_are_found_by_their_arithmetic(hows, label):
    frame = sales()
    path = saved(pd.concat([frame, *(summary(frame, how, label + how[1]) for how in hows)]))
    facts = fit(path, target="y").facts
    assert (facts["rows"], left_out(path)) == (60, list(range(62, 62 + len(hows))))
    assert facts["score"]["value"] > 0.95
    assert len(predict(path).frame) == 60
    assert len(predict(path, "--no-totals").frame) == 60 + len(hows)


def test_subtotals_and_totals_on_top():
    frame = sales()
    parts = [frame[k : k + 15] for k in range(0, 60, 15)]
    pieces = [piece for part in parts for piece in (part, summary(part, "sum", "Subtotal"))]
    assert left_out(saved(pd.concat([*pieces, summary(frame, "sum", "")]))) == [17, 33, 49, 65, 66]
    assert left_out(saved(pd.concat([summary(frame, "sum", "All shops"), frame]))) == [2]


def test_totals_are_found_across_batches(monkeypatch):
    monkeypatch.setattr(layout, "_LEAST_BATCH", 20)
    monkeypatch.setattr(layout, "_BATCH_CELLS", 1)
    frame = sales()
    fit(saved(frame), target="y")
    assert len(predict(saved(pd.concat([frame, summary(frame, "sum", "Total")]))).frame) == 60


@pytest.mark.parametrize(
    ("hows", "row"), [("sum max", 63), ("count sum", 62), ("min max sum", 62), ("max mean", 62)]
)
def test_other_summaries_beside_totals_are_asked_about(hows, row):
    frame = sales()
    path = saved(pd.concat([frame, *(summary(frame, how, how) for how in hows.split())]))
    assert f"row {row}: it stands among totals" in fit(path, target="y").error
    assert fit(path, "--skip-rows", f"{row}-", target="y").facts["rows"] == 60


def test_subtotals_of_few_rows():
    parts = [sales()[k : k + 3] for k in range(0, 60, 3)]
    pieces = [piece for part in parts for piece in (part, summary(part, "sum", "Subtotal"))]
    assert left_out(saved(pd.concat(pieces))) == list(range(5, 82, 4))


def test_an_unusual_first_or_last_row_is_predicted():
    fit(saved(orchards()))
    frame = orchards()[:40].drop(columns="fruit")
    frame.loc[0, ["height", "crop", "region"]] = np.nan, np.nan, "Nord"
    frame.loc[40] = ["Mary Ann Lee", *[None] * 4]
    assert len(predict(saved(frame.assign(kind=["new"] + ["old"] * 39 + [None]))).frame) == 41
    fit(saved(sales().iloc[:, 1:], header=False), target=3)
    assert len(predict(written("10,\n11,50\n")).frame) == 2


def test_data_is_not_taken_for_totals():
    assert left_out(saved(sales().replace({"shop 59": "Total"}))) == []
    proportional = pd.DataFrame(np.outer(range(1, 60), [0.25, 12.35, 7.77, 3.21]).round(2))
    assert left_out(saved(proportional.add_prefix("x"))) == []
    rng = np.random.default_rng(0)
    draws = rng.normal, rng.lognormal, rng.poisson, lambda size: rng.standard_cauchy(size) * 50
    for _ in range(300):
        shape = rng.choice([3, 5, 30, 300]), rng.integers(1, 4)
        frame = pd.DataFrame(draws[rng.integers(4)](size=shape).round(rng.integers(4)))
        names = ["".join(rng.choice(list("abcdefgh"), 8)) for _ in frame.index]
        assert left_out(saved(frame.add_prefix("x").assign(name=names))) == []


def test_an_identifier_stays_one_cell():
    fit(saved(orchards()))
    names = ["a\r=1+1", "b\n=2", "c\r\n@x", 'd",=3']
    path = saved(orchards()[20:24].assign(id=names), "new.csv", quoting=csv.QUOTE_ALL)
    rows = list(csv.reader(io.StringIO(predict(path).out, newline="")))
    assert [row[0] for row in rows] == ["id", *names]
