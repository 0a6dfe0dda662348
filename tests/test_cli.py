"""The `kerneltrick` command."""

import re
import subprocess
import sys


def test_demo():
    output = subprocess.check_output([sys.executable, "-m", "kerneltrick", "demo"], text=True)
    assert "w = (2, 2, 0), b = 2" in output
    assert output.count("= 8.000000") == 2
    assert float(re.search(r"Accuracy: ([\d.]+)%", output)[1]) > 98
    assert output.isascii()
