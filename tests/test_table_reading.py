"""Tables as people save them give the clean file's model, or an error that names the cause."""

import csv
import gzip
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kerneltrick
from kerneltrick.tables.reading import Reading, read_table
from kerneltrick.tables.spelling import parse_number
from tests.tables import command, fit, orchards

FRAME = orchards()
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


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
    duckdb.from_df(FRAME).write_parquet(path)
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
    "padded title": lambda: written("Orchard survey,,,,,\n,,,,,\n" + CLEAN),
    "blank rows": lambda: written(with_rows(lambda k, line: line + "\n,,,,,\n" * (k % 7 == 0))),
    "totals": lambda: written(CLEAN + "Total,300,250000,,,\n"),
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
    expected, path = command("predict", "model.ktm", "clean.csv").frame, FORMS[form]()
    pd.testing.assert_frame_equal(command("predict", "model.ktm", path).frame, expected)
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
    assert read_table(path, Reading()).cells[1][0] == word


def test_an_encoding_can_be_named():
    path = written("a,b\n1,Łódź\n".encode("iso8859_2"))
    assert read_table(path, Reading(encoding="iso8859_2")).cells[1][0] == "Łódź"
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
    assert read_table(path, Reading(decimal=",")).numbers(0)[0][0] == 1250


def test_random_bytes_give_a_table_or_a_clear_error():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(120):
        content = bytearray(CLEAN.encode()[: rng.integers(1, 900)])
        for at in rng.integers(len(content), size=rng.integers(6)):
            content[at] = rng.choice([*b'\0\n\r",;\t\xff ', rng.integers(256)])
        try:
            outcomes.add(len(read_table(written(bytes(content)), Reading()).rows) > 0)
        except ValueError as error:
            outcomes.add(str(error)[:9])
    assert outcomes == {True, "table.csv"}


@settings(derandomize=True, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_either_convention(value):
    assert parse_number(repr(value), ".") == value
    assert parse_number(f"{value:,}".translate(str.maketrans(",.", ".,")), ",") == value
