"""The bytes of a model file: a JSON header, raw arrays and a checksum. See docs/models.md."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np
from scipy import sparse

from kerneltrick import kernels
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import File, reading, replacing
from kerneltrick._core.runtime.records import Record

VERSION = 2
MAX_BYTES = 2**35
MAGIC = b"\x89KTM\r\n\x1a\n"
_PREFIX = struct.Struct("<8sQQQ")
"""The magic bytes, the version, and the sizes of the header and of the arrays."""
_DIGEST_BYTES = 32
_MOST_CHARACTERS = 2**28
"""In an array of text, where NumPy gives every item the room of the longest."""
_RAW_KINDS = "biufSMm"
_KERNELS = {
    name: kind
    for name in kernels.__all__
    if isinstance(kind := getattr(kernels, name), type)
    and issubclass(kind, kernels.Kernel)
    and kind is not kernels.Kernel
}


class NotData(TypeError):
    """A value that only code could restore."""


def encoded(value: object, arrays: list[Array]) -> object:
    """A value as JSON. What JSON lacks becomes an object with a key that starts with `$`."""

    def each(items: Iterable[object]) -> list[object]:
        return [encoded(item, arrays) for item in items]

    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"$float": str(float(value))}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"$tuple": each(value)}
    if isinstance(value, slice):
        return {"$slice": each([value.start, value.stop, value.step])}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        return {"$dict": [each(item) for item in value.items()]}
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        return {"$csr": each([value.data, value.indices, value.indptr]), "shape": each(value.shape)}
    if isinstance(value, kernels.Kernel) and _KERNELS.get(type(value).__name__) is type(value):
        parameters = encoded(value.get_params(deep=False), arrays)
        return {"$kernel": type(value).__name__, "parameters": parameters}
    if not hasattr(value, "__array__"):
        raise NotData(repr(value))
    array = np.asarray(value)
    if array.dtype.kind not in _RAW_KINDS:
        kind = "$text" if array.dtype.kind == "U" else "$objects"
        return {kind: each(array.ravel().tolist()), "shape": each(array.shape)}
    start = sum(part.nbytes for part in arrays)
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    arrays.append(array.reshape(-1).view(np.uint8))
    return {"$array": start, "dtype": array.dtype.str, "shape": each(array.shape)}


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._data, self._used = data, 0

    def _array(self, start: int, dtype: np.dtype[np.generic], shape: list[int]) -> Array:
        # Arrays follow one another, so together they take no more memory than the file does.
        if start != self._used or dtype.kind not in _RAW_KINDS or min(shape, default=0) < 0:
            raise ValueError("an array is out of place, or of an unknown type")
        array = np.frombuffer(self._data, dtype, math.prod(shape), start).reshape(shape)
        self._used += array.nbytes
        return array.astype(dtype.newbyteorder("="))

    def __call__(self, item: Record) -> object:
        match item:
            case {"$float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"$tuple": list(items)}:
                return tuple(items)
            case {"$slice": [start, stop, step]}:
                return slice(start, stop, step)
            case {"$dict": list(pairs)}:
                return dict(pairs)
            case {"$kernel": str(name), "parameters": dict(parameters)}:
                return _KERNELS[name](**parameters)
            case {"$text": list(items), "shape": list(shape)}:
                if len(items) * max(map(len, items), default=0) > _MOST_CHARACTERS:
                    raise ValueError("an array of text is too large")
                return np.array(items, str).reshape(shape)
            case {"$objects": list(items), "shape": list(shape)}:
                return np.fromiter(items, object).reshape(shape)
            case {"$array": int(start), "dtype": str(dtype), "shape": list(shape)}:
                return self._array(start, np.dtype(dtype), shape)
            case {"$csr": [data, indices, starts], "shape": [int(rows), int(columns)]}:
                matrix = sparse.csr_array((data, indices, starts), (rows, columns))
                matrix.check_format(full_check=True)
                if starts[0] or (np.diff(matrix.indptr) < 0).any():
                    raise ValueError("a sparse matrix's rows are out of order")
                return matrix
        if any(key.startswith("$") for key in item):
            raise ValueError(f"it has an unknown kind of value, {list(item)[:3]}")
        return item


def write_container(content: Record, path: File) -> None:
    arrays: list[Array] = []
    header = json.dumps(encoded(content, arrays), separators=(",", ":")).encode()
    size, digest = sum(array.nbytes for array in arrays), hashlib.sha256()
    if len(header) + size > MAX_BYTES:
        raise ValueError(f"The model is over the limit of {MAX_BYTES >> 30} GB for a model file.")
    with replacing(path) as file:
        prefix = _PREFIX.pack(MAGIC, VERSION, len(header), size)
        for part in (memoryview(prefix + header), *(array.data for array in arrays)):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def _check_size(path: File, actual: int, expected: int) -> None:
    if actual != expected:
        fault = "truncated" if actual < expected else "too large"
        raise ValueError(f"{path} is {fault}: it has {actual:,} bytes, not {expected:,}.")


def read_parts(path: File) -> tuple[bytes, memoryview]:
    """The header and the arrays of a file whose size and checksum are right."""
    with reading(path) as file:
        prefix = file.read(_PREFIX.size)
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            message = f"{path} is not a kerneltrick model file."
            if prefix.startswith(b"svm_type"):
                message += (
                    " It is LIBSVM's: use kerneltrick.io.read_libsvm_model or kt-svm-predict."
                )
            raise ValueError(message)
        _, version, header_size, size = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than the {VERSION} that "
                "this kerneltrick reads. Upgrade kerneltrick."
            )
        size += header_size
        if size > MAX_BYTES:
            raise ValueError(f"{path} is too large: a model file has at most {MAX_BYTES >> 30} GB.")
        expected = _PREFIX.size + size + _DIGEST_BYTES
        is_file = isinstance(path, str | os.PathLike) and os.path.isfile(path)
        if is_file:  # Its size is known before memory is taken for it.
            _check_size(path, os.fstat(file.fileno()).st_size, expected)
        body = file.read(size)
        checksum = file.read(_DIGEST_BYTES)
        _check_size(path, len(prefix) + len(body) + len(checksum), expected)
        digest = hashlib.sha256(prefix)
        digest.update(body)
        if checksum != digest.digest():
            raise ValueError(f"{path} is damaged or was altered: its checksum does not match.")
    return body[:header_size], memoryview(body)[header_size:]


def decoded(header: bytes, arrays: memoryview) -> Record:
    return json.loads(header, object_hook=_Decoder(arrays))
