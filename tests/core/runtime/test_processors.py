"""The numerical tests again, with Numba targeting other processors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

from kerneltrick._core.runtime import simd

HAS_AVX2 = get_host_cpu_features().get("avx2", False)
TARGETS = {
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
    "avx512 shapes": {},
}
REGISTER_BYTES = {"generic": None, "avx2": 32, "avx512 shapes": 64}
FOLDERS = ["tests/core/gram", "tests/core/solver", "tests/kernels", "tests/svm/test_hard_cases.py"]
# LLVM splits vectors that are too wide, so any processor can run the tile shapes of any other.
WIDEN = "from kerneltrick._core.runtime import simd; simd.REGISTER_BYTES, simd.REGISTERS = 64, 32;"


@pytest.mark.parametrize("target", TARGETS)
def test_on_another_processor(target, tmp_path):
    if target == "avx2" and not HAS_AVX2:
        pytest.skip("this processor cannot run AVX2")
    if REGISTER_BYTES[target] == simd.REGISTER_BYTES:
        pytest.skip("all other tests run with these shapes")
    selection = (
        "test_tiles or by_tiles or test_every_kind_of_input or boundary "
        "or narrow or ill_conditioned or integer_products or never_overflow or rows_of_integers"
    )
    arguments = ["-q", "-p", "no:cacheprovider", *FOLDERS, "-k", selection]
    code = WIDEN * (target == "avx512 shapes") + f"import pytest; exit(pytest.main({arguments}))"
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[3],
        env={**os.environ, **TARGETS[target], "NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
