"""Tables as people save them give the clean file's model, or an error that names the cause."""

import csv
import gzip
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import kerneltrick
from kerneltrick.tables._reading.source import Source
from kerneltrick.tables._reading.spelling import parse_number
from kerneltrick.tables._reading.table import Table
from tests.support.tables import command, fit, orchards, predict, read, saved, types, written

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")
FRAME = orchards()
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


def spelled(**options):
    return FRAME.to_csv(index=False, **options)


def with_rows(change):
    return "".join(change(k, line) + "\n" for k, line in enumerate(CLEAN.splitlines()))


def workbook(path, **options):
    with pd.ExcelWriter(path, "openpyxl") as book:
        pd.DataFrame({"About": ["Orchards"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Trees", index=False, **options)
    return path


def parquet(path):
    FRAME.to_parquet(path)
    return path


FORMS = {
    "tabs": lambda: written(spelled(sep="\t")),
    "bars": lambda: written(spelled(sep="|")),
    "semicolons and decimal commas": lambda: written(spelled(sep=";", decimal=",")),
    "quoted decimal commas": lambda: written(spelled(decimal=",")),
    "all quoted": lambda: written(spelled(quoting=csv.QUOTE_ALL)),
    "BOM and CRLF": lambda: written(spelled(lineterminator="\r\n").encode("utf-8-sig")),
    "CR": lambda: written(spelled(lineterminator="\r")),
    "cp1252": lambda: written(CLEAN.encode("cp1252")),
    "UTF-16": lambda: written(spelled(sep="\t").encode("utf-16")),
    "Excel's hint": lambda: written("sep=;\n" + spelled(sep=";")),
    "titles": lambda: written("Orchard survey\nExported 3 May, by hand\n\n" + CLEAN),
    "a title in every cell": lambda: written("notes,at,the,top,of,this\n" + CLEAN + "END\n"),
    "padded title": lambda: written("Orchard survey,,,,,\n,,,,,\n" + CLEAN),
    "blank rows": lambda: written(with_rows(lambda k, line: line + "\n,,,,,\n" * (k % 7 == 0))),
    "totals": lambda: written(f"{CLEAN}Suma,{FRAME.height.sum():.1f},{FRAME.crop.sum():.0f},,,\n"),
    "a note below": lambda: written(CLEAN + "\nSource: the orchard survey, 2020\n"),
    "units": lambda: written(with_rows(lambda k, line: line + "\n,m,kg,,," * (k == 0))),
    "R's row names": lambda: written(
        FRAME.set_index("id").to_csv(sep=" ", index_label=False, na_rep="NA")
    ),
    "no units": lambda: written(with_rows(lambda k, line: line + "\n,-,-,,," * (k == 0))),
    "curly apostrophes": lambda: written(CLEAN.replace("'", "’", 3)),
    "wide digits": lambda: written(CLEAN.replace(",2.", ",２．")),
    "errors": lambda: written(spelled(na_rep="#DIV/0!")),
    "years of two digits": lambda: written(spelled(date_format="%d-%b-%y")),
    "spaces": lambda: written(CLEAN.replace(",", " , ")),
    "trailing commas": lambda: written(with_rows(lambda k, line: line + ",")),
    "question marks": lambda: written(spelled(na_rep="?")),
    "NA": lambda: written(spelled(na_rep="NA")),
    "thousands": lambda: written(
        FRAME.assign(crop=FRAME.crop.map("{:,}".format)).to_csv(index=False)
    ),
    "letter case": lambda: written(
        with_rows(
            lambda k, line: (
                line.replace("pear", "Pear").replace("Süd", "SÜD") if k % 5 == 3 else line
            )
        )
    ),
    "days first": lambda: written(spelled(date_format="%d/%m/%Y")),
    "months first": lambda: written(spelled(date_format="%m/%d/%Y")),
    "months by name": lambda: written(spelled(date_format="%d %b %Y")),
    "other order": lambda: written(FRAME.iloc[:, ::-1].to_csv(index=False)),
    "gzip": lambda: written(gzip.compress(CLEAN.encode()), "table.csv.gz"),
    "glob's letters": lambda: written(CLEAN, "table[1]*.csv"),
    "Excel": lambda: workbook("table.xlsx"),
    "Excel with margins": lambda: workbook("table.xlsx", startrow=3, startcol=2),
    "Parquet": lambda: parquet("table.parquet"),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_spellings_give_the_clean_result(form):
    clean = fit(written(CLEAN, "clean.csv")).facts
    expected, path = predict("clean.csv").frame, FORMS[form]()
    assert_array_equal(predict(path).frame, expected)
    facts = fit(path).facts
    assert (facts["rows"], facts["classes"]) == (90, clean["classes"])
    assert facts["score"]["log_loss"] == pytest.approx(clean["score"]["log_loss"], rel=1e-2)
    probabilities = kerneltrick.load("model.ktm").predict_proba(FRAME)
    assert_allclose(probabilities, expected.iloc[:, 2:], atol=2e-3)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", "Müller"), ("cp1251", "Москва"), ("cp932", "東京都の店"), ("utf-8", "é")],
)
def test_encodings_are_recognised(encoding, word):
    path = written(("a,b\n" + f"1,{word}\n" * 5).encode(encoding))
    assert read(path).cells[1][0] == word


def test_an_encoding_can_be_named():
    path = written("a,b\n1,Łódź\n".encode("iso8859_2"))
    assert read(path, encoding="iso8859_2").cells[1][0] == "Łódź"
    assert "is not utf-8 text" in fit(path, "--encoding", "utf-8").error
    assert "'klingon' is not a text encoding" in fit(path, "--encoding", "klingon").error


@pytest.mark.parametrize("form", ["tabs", "Excel", "Parquet"])
def test_pipes(form):
    fit(written(CLEAN, "clean.csv"))
    arguments = sys.executable, "-m", "kerneltrick", "predict", "model.ktm", "-"
    output = subprocess.check_output(arguments, input=Path(FORMS[form]()).read_bytes())
    assert output.decode() == command("predict", "model.ktm", "clean.csv").out


def test_headerless_tables_go_by_position():
    facts = fit(written(spelled(header=False)), target=6).facts
    assert (facts["rows"], facts["target"]) == (90, "6")
    new = written(FRAME.drop(columns="fruit")[:3].to_csv(index=False, header=False), "new.csv")
    assert list(command("predict", "model.ktm", new).frame.prediction) == list(FRAME.fruit[:3])


def test_na_is_a_gap_among_numbers_and_a_category_among_words():
    fit(written(spelled(na_rep="NA")))
    columns = {column.name: column for column in kerneltrick.load("model.ktm").schema.columns}
    assert columns["height"].kind == "number"
    assert columns["region"].categories == ["Côte d'Azur", "NA", "Süd"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        (CLEAN.splitlines()[0], "table.csv has no rows of data"),
        (with_rows(lambda k, line: line + ",x" * (k == 30)), "table.csv, row 31: it has 7 cells"),
        (with_rows(lambda k, line: '"' * (k == 30) + line), "row 31: a quote is never closed"),
        (CLEAN.replace(str(FRAME.crop[7]), "12 or so"), "row 9, column 'crop': '12 or so' is not"),
        (CLEAN.replace(str(FRAME.crop[7]), "inf"), "row 9, column 'crop': 'inf' is not"),
        (CLEAN.replace("fruit", "kind"), "has no column 'fruit'. Its columns are 'id'"),
        (spelled(date_format="%m/02/%Y"), "Say which with --dates"),
        (b"PAR1 and then nothing", "table.csv cannot be read as a table"),
        (b"PK\x03\x04 and then nothing", "table.csv cannot be read as a table"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_faults_are_located(content, message):
    written("the last model", "model.ktm")
    assert message in fit(written(content)).error
    assert Path("model.ktm").read_text() == "the last model"


def test_an_ambiguous_decimal_mark_is_asked_about():
    path = written("x;fruit\n" + "".join(f"{k + 1}.250;{'ab'[k % 2]}\n" for k in range(30)))
    assert "row 2, column 'x': '1.250' could have a decimal point" in fit(path).error
    assert fit(path, "--decimal", ",").status == 0
    assert kerneltrick.load("model.ktm").coders[0].fill == 15_750


def test_random_bytes_give_a_table_or_a_clear_error():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(120):
        content = bytearray(CLEAN.encode()[: rng.integers(1, 900)])
        for at in rng.integers(len(content), size=rng.integers(6)):
            content[at] = rng.choice([*b'\0\n\r",;\t\xff ', rng.integers(256)])
        try:
            outcomes.add(len(read(written(bytes(content))).rows) > 0)
        except ValueError as error:
            outcomes.add(str(error)[:9])
    assert outcomes == {True, "table.csv"}


@settings(derandomize=True, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_either_convention(value):
    assert parse_number(repr(value), ".") == value
    assert parse_number(f"{value:,}".translate(str.maketrans(",.", ".,")), ",") == value


def test_quoted_text_does_not_decide_the_separator():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        notes = [" &amp; ".join(rng.choice(["a, b", "c"], 4)) + "," for _ in range(30)]
        frame = pd.DataFrame({"note": notes, "x": rng.random(30), "y": rng.integers(2, size=30)})
        assert list(read(saved(frame)).cells[0]) == notes


def test_columns_aligned_by_spaces_and_then_a_tab():
    lines = [f'{k / 7:<8.2f} {k % 4}   {70 + k % 9:<5}\t"car number {k}"\n' for k in range(30)]
    table = read(written("".join(lines)))
    assert [column[29] for column in table.cells] == ["4.14", "1", "72", "car number 29"]
    assert len(table.rows) == 30


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("separator", ",;\t|")
def test_spaces_in_every_row_are_no_separator(separator, header):
    frame = pd.DataFrame({"day": "3 Mar 2020", "x": np.arange(30) / 4, "load": "5 kg"})
    path = saved(frame, sep=separator, header=header, decimal=",")
    assert [column[1] for column in read(path).cells] == ["3 Mar 2020", "0,25", "5 kg"]


def test_a_null_among_parquet_integers_is_a_gap():
    counts = pd.array([None, *np.arange(89) % 13], "Int64")
    frame = FRAME.assign(count=counts, id=pd.array([None, *range(2**60, 2**60 + 89)], "Int64"))
    frame.to_parquet("table.parquet")
    assert types(fit("table.parquet").facts)["count"] == "number"
    assert_array_equal(predict("table.parquet").frame, predict(saved(frame)).frame)


def test_merged_cells_fill_their_rows_and_hidden_sheets_are_passed_over():
    book = openpyxl.Workbook()
    sheet, hidden = book.active, book.create_sheet("Lookup")
    hidden.sheet_state = "hidden"
    for k in range(500):
        hidden.append([k, k, k, k])
    sheet["B1"] = "Yields by site"
    sheet.merge_cells("B1:D1")
    sheet.append([None, "site", "x", "y"])
    for k in range(90):
        sheet.append([None, None if k % 30 else "ABC"[k // 30], k % 7, k // 30 * 10 + k % 7 / 10])
    for first in 3, 33, 63:
        sheet.merge_cells(f"B{first}:B{first + 29}")
    book.save("table.xlsx")
    assert list(read("table.xlsx").cells[0]) == list(np.repeat(list("ABC"), 30))
    assert fit("table.xlsx", target="y").facts["score"]["value"] > 0.97
    assert len(read("table.xlsx", sheet="Lookup").rows) > 490


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "#NV", "Err:502"])
def test_spreadsheet_errors_are_gaps_among_words_too(error):
    frame = FRAME.assign(region=FRAME.region.mask(FRAME.index < 9))
    fit(saved(frame))
    assert_array_equal(
        predict(saved(frame, "new.csv", na_rep=error)).frame, predict("table.csv").frame
    )


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("gbk", "北京 上海 广州"), ("cp1251", "Москва Казань Сочи"), ("cp1250", "Łódź Kraków Gdańsk")],
)
def test_the_training_encoding_is_kept(encoding, words):
    city = np.tile(words.split(), 100)
    frame = pd.DataFrame({"city": city, "x": np.arange(300) % 7, "y": np.tile(list("abc"), 100)})
    assert (
        repr(words.split()[0]) in fit(saved(frame, encoding=encoding), target="y").facts["notes"][0]
    )
    for again in encoding, "utf-8", "utf-16":
        for row in range(3):
            result = predict(saved(frame[row : row + 1], "new.csv", encoding=again))
            assert (list(result.frame.prediction), result.err) == (["abc"[row]], "")


def test_one_column_of_decimal_commas_is_read_as_in_training():
    frame = pd.DataFrame({"x": np.arange(40) / 8, "y": np.arange(40) // 20})
    fit(saved(frame, sep=";", decimal=","), target="y")
    assert list(predict(written("x\n0,5\n4,125\n", "new.csv")).frame.prediction) == [0, 1]


def test_limits_are_named():
    with gzip.open("table.csv.gz", "wb", compresslevel=1) as file:
        file.write(CLEAN.encode() + b"a" * 2**25)
    assert "a line of over 16 MB" in fit("table.csv.gz").error
    assert "over 100,000 columns" in fit(written(("1," * 100_000 + "1\n") * 12)).error


def test_further_gaps_are_kept_by_the_model():
    fit(written(CLEAN, "clean.csv"))
    expected = predict("clean.csv").frame
    for gap in "-999", "n.d.":
        fit(path := written(spelled(na_rep=gap)), "--gaps", gap)
        assert_array_equal(predict(path).frame, expected)
        probabilities = kerneltrick.load("model.ktm").predict_proba(
            pd.read_csv(path, na_filter=False)
        )
        assert_allclose(probabilities, expected.iloc[:, 2:], atol=1e-8)


def generated(rng, rows):
    words = ["north", "Süd", "a, b", 'the "best"', "x;y", "two\nlines", "NA", "far away"]
    columns = {
        "id": [f"R{k}" for k in range(rows)],
        "amount": rng.lognormal(6, 2, rows).round(2),
        "change (%)": rng.normal(size=rows).round(rng.integers(1, 5)),
        "count": rng.poisson(4, rows),
        "with gaps": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows).round(2)),
        "kind": rng.choice(rng.choice(words, 3, replace=False), rows),
        "day": pd.Timestamp("1965-01-01") + pd.to_timedelta(rng.integers(9000, size=rows), "D"),
    }
    names = ["count", *rng.choice([n for n in columns if n != "count"], rng.integers(1, 6), False)]
    frame = pd.DataFrame({name: columns[name] for name in rng.permutation(names)})
    return frame.assign(y=np.where(columns["count"] + rng.normal(size=rows) > 4, "high", "low"))


def saved_somehow(frame, rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    frame = frame.iloc[:, rng.permutation(frame.shape[1])]
    match pick("text", "text", "text", "text", "workbook", "parquet"):
        case "workbook":
            frame.to_excel("other.xlsx", index=False, startrow=pick(0, 3), startcol=pick(0, 2))
            return "other.xlsx"
        case "parquet":
            frame.to_parquet("other.parquet")
            return "other.parquet"
    separator, end = pick(*",;\t|"), pick("\n", "\r\n")
    frame.to_csv(
        text := io.StringIO(),
        index=False,
        sep=separator,
        decimal=pick(".", ","),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        na_rep=pick("", "NA", "?", "#N/A", "#DIV/0!"),
        date_format=pick("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d-%b-%y", "%B %d, %Y"),
        lineterminator=end,
    )
    blank = separator * (frame.shape[1] - 1) + end
    above = pick("", f"Results of the trial{end}{end}", f"Trial{blank}{blank}", end)
    below = pick("", end * 2, blank, f"{end}Source: our own records{end}" * (frame.shape[1] > 2))
    content = (above + text.getvalue() + below).encode(
        pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    )
    return written(pick(bytes, gzip.compress)(content), "other.csv")


@pytest.mark.parametrize("seed", range(40))
def test_any_way_of_saving_gives_the_clean_predictions_or_names_a_cause(seed):
    rng = np.random.default_rng(seed)
    train, new = np.split(np.arange(63), [rng.choice([40, 60, 62])])
    train, new = (frame := generated(rng, 63)).iloc[train], frame.iloc[new]
    fit(saved(train), target="y")
    expected = predict(saved(new, "new.csv")).frame
    for is_refitted in False, True:
        result = fit(saved_somehow(train, rng), target="y") if is_refitted else None
        if not (result and result.status):
            result = predict(saved_somehow(new.drop(columns=["y"] * rng.integers(2)), rng))
        if result.status:
            assert re.search(r"row \d+, column .* Say which with --(dates|decimal)", result.error)
        else:
            assert_allclose(result.frame.iloc[:, -2:], expected.iloc[:, -2:], atol=5e-3)


def test_times_are_not_taken_for_libsvm_text():
    assert read(written("y\tstart\tend\n" + "1.5\t1:15\t1:30\n" * 3)).source.names == [
        "y",
        "start",
        "end",
    ]


@pytest.mark.parametrize(
    ("values", "dtype", "texts"),
    [
        ([2**60, None], "Int64", [str(2**60), ""]),
        (["a", None, "a"], "category", ["a", "", "a"]),
        ([True, 1], object, ["True", "1"]),
        ([[1], [2]], pd.ArrowDtype(pyarrow.list_(pyarrow.int8())), ["[1]", "[2]"]),
    ],
)
def test_the_cells_of_a_frame_are_spelled(values, dtype, texts):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
    assert list(Table.of(frame, Source("X")).cells[0]) == texts
