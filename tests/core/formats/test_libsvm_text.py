"""LIBSVM's text files: as people save them, broken, and fuzzed against a plain parser."""

import gzip
import math
import os
import re
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from kerneltrick import SVC
from kerneltrick._core.formats.libsvm import rows as libsvm_rows
from kerneltrick._core.formats.libsvm.ranges import read_ranges
from kerneltrick.io import read_libsvm, read_libsvm_model, write_libsvm, write_libsvm_model
from tests.support.problems import blobs

CLEAN = b"1 1:0.5 3:-2\n-1 2:1e-320\n1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data").write_bytes(content)
        X, y = read_libsvm(tmp_path / "data", **options)
        return X.toarray().tolist(), y.tolist()

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \n\n \t\n").replace(b" ", b" \t"),
        CLEAN.strip(),
        b"# about: 1:2\n" + CLEAN.replace(b"\n", b"# caf\xe9 4:4\n"),
        b"+1 qid:7 3:-2. 1:.5\n-1.0 qid:7 02:1E-320\n1e0\n",
        b"1 0:0.5 2:-2\n-1 1:1e-320\n1\n",
        gzip.compress(b"\xef\xbb\xbf" + CLEAN, mtime=0),
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == ([[0.5, 0, -2], [0, 1e-320, 0], [0, 0, 0]], [1, -1, 1])


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(gzip.compress(CLEAN),)).start()
    assert read_libsvm(pipe)[1].tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("1 2:1 1:3 02:5", "02:5"),
        ("1 2:.", "2:."),
        ("1 2 3", "2"),
        ("1 1:nan", "1:nan"),
        ("inf 1:1", "inf"),
        ("1 1:1e999", "1:1e999"),
        ("1 4294967297:1", "4294967297:1"),
        ("1 -1:1", "-1:1"),
        ("1 1:0,5", "1:0,5"),
        ("1,2 1:1", "1,2"),
        ("1:1 2:1", "1:1"),
        ("1 1:", "1:"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_errors_name_file_line_and_token(read, line, token, end):
    with pytest.raises(ValueError, match=rf"line 3 of .*data: '{re.escape(token)}' "):
        read(end.join(["1 1:1", "", line, "1 1:1"]).encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"# nothing\n\n", "no rows"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (gzip.compress(CLEAN, mtime=0)[:-5], "damaged gzip"),
    ],
)
def test_unreadable_files(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_base_and_width(read):
    assert read(b"1 1:5\n", zero_based=True)[0] == [[0, 5]]
    assert read(b"1 1:5\n", n_features=3)[0] == [[5, 0, 0]]
    with pytest.raises(ValueError, match="zero_based=True"):
        read(b"1 0:5\n", zero_based=False)
    with pytest.raises(ValueError, match="has 4 features"):
        read(b"1 4:5\n", n_features=3)


def test_numbers_round_exactly(read):
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000) * 10.0 ** rng.integers(-320, 300, 4000) ** (np.arange(4000) % 2)
    tokens = [f"{x:.{digits}{style}}" for x in values for digits in (6, 16, 25) for style in "ef"]
    tokens += [f"{2**53 + k}{tail}" for k in range(9) for tail in ("", "." + "0" * 30 + "1")]
    assert read("\n".join(tokens).encode())[1] == [float(token) for token in tokens]


@pytest.mark.parametrize("zero_based", [False, True])
def test_exchange_with_scikit_learn(tmp_path, zero_based):
    X, y = sparse.random_array((200, 30), density=0.2, rng=0).tocsr(), np.linspace(-1, 1, 200)
    write_libsvm(X, y, path := str(tmp_path / "data"), zero_based=zero_based)
    for reader in read_libsvm, load_svmlight_file:
        found, labels = reader(path, zero_based=zero_based)
        assert not (found != X).nnz
        assert (labels == y).all()
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="a", query_id=np.arange(200))
    assert not (read_libsvm(path)[0] != load_svmlight_file(path)[0]).nnz


def mutations(content, count):
    rng = np.random.default_rng(0)
    pieces = [*b"0 1 9 : . - + e # qid: nan \0 \xff 99999999999 e400 _".split(b" "), b""]
    pieces += [b" ", b"\n", b"\r", b"\t"]
    for _ in range(count):
        changed = content
        for at in rng.integers(len(content), size=rng.integers(1, 4)):
            changed = (
                changed[:at] + pieces[rng.integers(len(pieces))] + changed[at + rng.integers(3) :]
            )
        yield changed


def plainly(content):
    """Each row's label and entries, or the first line that is wrong."""

    def real(token):
        if token.strip(b"0123456789+-.eE") or b"_" in token or not math.isfinite(float(token)):
            raise ValueError
        return float(token)

    rows = []
    for line in content.splitlines():
        if tokens := line.partition(b"#")[0].split():
            pairs = [(i, real(value)) for i, value in (token.split(b":") for token in tokens[1:])]
            pairs = [(int(i) if i.isdigit() else -1, value) for i, value in pairs if i != b"qid"]
            if len(dict(pairs)) < len(pairs) or not all(0 <= i < 2**31 for i, _ in pairs):
                raise ValueError
            rows.append((real(tokens[0]), sorted(pairs)))
    return rows


@pytest.mark.parametrize("block", [7, 2**22])
def test_fuzzed_data_is_read_right_or_refused(tmp_path, monkeypatch, block):
    monkeypatch.setattr(libsvm_rows, "_BLOCK_BYTES", block)
    accepted, path = 0, tmp_path / "data"
    for content in mutations(b"+1 1:0.25 3:-2e3 10:7\r\n-1 qid:1 2:.5 # 3:1\n2 4:1 3:1\n", 1500):
        path.write_bytes(content)
        try:
            expected = plainly(content)
        except ValueError:
            with pytest.raises(ValueError, match="Wrong input format at line"):
                libsvm_rows.read_rows(path, 1)
            continue
        y, X, _ = libsvm_rows.read_rows(path, 1)
        entries = list(zip(X.indices.tolist(), X.data.tolist(), strict=True))
        found = [(y[i, 0], entries[X.indptr[i] : X.indptr[i + 1]]) for i in range(len(y))]
        assert found == expected, content
        accepted += 1
    assert 100 < accepted < 1400


def test_fuzzed_models_and_ranges_never_crash(tmp_path):
    X, y = blobs(6, k=3)
    write_libsvm_model(SVC(probability=True).fit(X, y), path := tmp_path / "file")
    model, ranges = path.read_bytes(), b"y\n0 1\n2 5\nx\n-1 1\n1 0 4\n2 -3 3\n"
    uses = {
        model: lambda: read_libsvm_model(path).decision_function(sparse.csr_array(X)),
        ranges: lambda: read_ranges(path).scaled(sparse.csr_array(X)).data,
    }
    for content, use in uses.items():
        outcomes = set()
        for changed in mutations(content, 700):
            path.write_bytes(changed)
            try:
                outcomes.add(bool(np.isfinite(use()).all()))
            except ValueError:
                outcomes.add("refused")
        assert outcomes == {True, "refused"}
    path.write_bytes(model)
    expected = uses[model]()
    for size in range(len(model)):
        path.write_bytes(model[:size])
        if size < len(model) - len(b"12 \n"):
            with pytest.raises(ValueError, match="file"):
                read_libsvm_model(path)
        elif size >= len(model.rstrip()):  # Only the end of the line is missing.
            assert_array_equal(uses[model](), expected)
