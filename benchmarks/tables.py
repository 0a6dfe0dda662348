"""What `kerneltrick fit` states and what its model then does, on generated tables.

python -m benchmarks.tables

The comparison of encodings includes charset-normalizer if it is installed.
"""

import contextlib
import importlib.util
import json
import sys
import tempfile
import time
from pathlib import Path

import chardet
import numpy as np
import pandas as pd

from benchmarks.commands import output_of
from kerneltrick.tables._reading.files import read_table
from kerneltrick.tables._reading.source import Reading, Source

COMMAND = Path(sys.executable).with_name("kerneltrick")
WORDS = {
    "cp1252": "Müller,Köln café,crème São,Belém Señor,niño Ålesund,Tromsø €5,°C µg/m³ "
    "Genève,Zürich Málaga,León Göteborg,Malmö Forlì,città don’t,– £12 Größe Ação,Não naïve "
    "Besançon",
    "cp1250": "Łódź,Kraków Plzeň,Čáslav Győr,Pécs",
    "cp1251": "Москва,Казань да,нет",
    "cp1253": "Αθήνα,Πάτρα",
    "cp1254": "İstanbul,Muğla",
    "cp1255": "חיפה,ירושלים",
    "cp1256": "القاهرة,دبي",
    "cp932": "東京都,大阪府 はい,いいえ",
    "gbk": "北京,上海 男,女",
    "big5": "台北,高雄",
    "cp949": "서울,부산",
    "utf-8": "é Müller 東京 Łódź °C",
    "utf-16": "Müller 東京",
}


def encodings(scratch: Path) -> None:
    """Tables of 300 rows in which one or two words are not ASCII."""

    def ours(path: Path, trained: str | None = None) -> str | None:
        source = Source(str(path), trained=Reading(encoding=trained))
        with contextlib.suppress(ValueError):
            return read_table(source).source.reading.encoding
        return None

    guessers = {
        "fit": lambda path, _: ours(path),
        "predict, knowing the training's": ours,
        "chardet on the whole file": lambda path, _: chardet.detect(path.read_bytes())["encoding"],
    }
    if importlib.util.find_spec("charset_normalizer"):
        from charset_normalizer import from_path

        guessers["charset-normalizer"] = lambda path, _: getattr(
            from_path(path).best(), "encoding", None
        )
    right, path = dict.fromkeys(guessers, 0), scratch / "words.csv"
    cases = [(name, words) for name, lists in WORDS.items() for words in lists.split()]
    for encoding, words in cases:
        cities = np.resize([*words.split(","), "Oslo", "Bern"], 300)
        text = pd.DataFrame({"city": cities, "size": np.arange(300) * 37 % 101 / 8}).to_csv()
        path.write_bytes(content := text.encode(encoding))
        for name, guess in guessers.items():
            right[name] += content.decode(guess(path, encoding) or "ascii", "replace") == text
    for name, count in right.items():
        print(f"{name}: {count} of {len(cases)} decoded correctly")


def wavy(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 20)).round(4)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * rng.normal(size=rows) > 0
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def many_classes(rows: int, seed: int) -> pd.DataFrame:
    centres, y = np.random.default_rng(99).normal(size=(1000, 10)), np.arange(rows) % 1000
    X = centres[y] + np.random.default_rng(seed).normal(0, 0.3, (rows, 10))
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(y=[f"c{label}" for label in y])


def rare(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 20)).round(4)
    risk = X[:, 0] + 0.7 * X[:, 1] + 1.7 * rng.normal(size=rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=risk > np.quantile(risk, 0.95))


def scores(scratch: Path) -> None:
    print("| table | limit, s | took, s | rows fitted | stated | on new rows |")
    train, test, model = scratch / "train.csv", scratch / "test.csv", scratch / "model.ktm"
    for make, rows, limit, new_rows, measure in (
        (wavy, 300, None, 300, "value"),  # This compiles.
        (wavy, 500_000, 60, 20_000, "value"),
        (wavy, 100_000, 10, 20_000, "value"),
        (many_classes, 5000, 10, 1000, "value"),
        (rare, 4000, None, 20_000, "auc"),
    ):
        make(rows, 0).to_csv(train, index=False)
        make(new_rows, 1).to_csv(test, index=False)
        options, started = ["--time-limit", limit] if limit else [], time.perf_counter()
        facts = json.loads(
            output_of(COMMAND, "fit", train, "--target", "y", "-o", model, "--json", *options)
        )
        seconds = time.perf_counter() - started
        new = json.loads(output_of(COMMAND, "evaluate", model, test, "--json"))
        stated, found = (each["score"][measure] for each in (facts, new))
        cells = f"{make.__name__}, {rows:,}", limit or "", f"{seconds:.1f}", f"{facts['rows']:,}"
        print("|", " | ".join(map(str, cells)), f"| {stated:.3f} | {found:.3f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in encodings, scores:
            part(Path(name))
