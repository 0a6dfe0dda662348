"""The `kerneltrick` command."""

import re
import subprocess
import sys

from matplotlib.image import imread

from kerneltrick._cli.demo import run


def test_demo(tmp_path):
    command = [sys.executable, "-m", "kerneltrick", "demo"]
    output = subprocess.check_output(command, text=True, cwd=tmp_path)
    assert "w = (2, 2, 0), b = 2" in output
    assert output.count("= 8.000000") == 2
    assert float(re.search(r"Accuracy: ([\d.]+)%", output)[1]) > 98
    assert output.isascii()
    (picture,) = tmp_path.iterdir()
    assert picture.name in output
    assert imread(picture).std() > 0.05


def test_demo_goes_on_if_it_cannot_save_its_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel-trick.png").mkdir()
    run(None)
    assert re.search(r"Could not save.*Accuracy", capsys.readouterr().out, re.DOTALL)
