"""Every reader and writer takes an open binary stream in place of a path."""

import gzip
import io

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerneltrick import SVC, load, save
from kerneltrick.io import read_libsvm, read_libsvm_model, write_libsvm, write_libsvm_model
from tests.support.problems import blobs

X, y = blobs(30, k=3)


def written(write, *arguments):
    write(*arguments, stream := io.BytesIO())
    return stream.getvalue()


def test_models_follow_one_another_in_a_stream(tmp_path):
    models = [SVC(C=C).fit(X, y) for C in (1, 9)]
    save(models[0], tmp_path / "model")
    assert written(save, models[0]) == (tmp_path / "model").read_bytes()
    stream = io.BytesIO(b"prefix" + b"".join(written(save, model) for model in models))
    stream.read(6)
    for model in models:
        assert_array_equal(load(stream).decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="truncated"):
        load(io.BytesIO(written(save, models[0])[:-5]))


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_libsvm_files(packed):
    rows, labels = read_libsvm(stream := io.BytesIO(packed(written(write_libsvm, X, y))))
    assert not stream.closed
    assert_array_equal(rows.toarray(), X)
    assert_array_equal(labels, y)
    model = SVC().fit(X, y)
    read = read_libsvm_model(io.BytesIO(packed(written(write_libsvm_model, model))))
    assert_allclose(read.decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="line 2"):
        read_libsvm(io.BytesIO(packed(b"1 1:1\n1 x\n")))


def test_open_files(tmp_path):
    with (tmp_path / "data").open("wb", buffering=0) as file:
        write_libsvm(X, y, file)
    for buffering in (0, -1):
        with (tmp_path / "data").open("rb", buffering=buffering) as file:
            assert_array_equal(read_libsvm(file)[1], y)
            assert not file.closed


@pytest.mark.parametrize("wrong", [io.StringIO("1 1:1\n"), None, 3])
def test_anything_else_is_named(wrong):
    for use in (load, read_libsvm, read_libsvm_model, lambda to: save(SVC().fit(X, y), to)):
        with pytest.raises(TypeError, match=f"path or a binary stream.*{type(wrong).__name__}"):
            use(wrong)
