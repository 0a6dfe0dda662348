"""Run the demo, the tests, the linters or Sphinx in `.venv`, which this script makes and fills."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# Pages are read afresh, as Sphinx cannot tell which of them a changed docstring affects.
SPHINX = ["sphinx-build", "--fail-on-warning", "--fresh-env", "--quiet", "--conf-dir=docs"]
TASKS = {
    "demo": (".", [["kerneltrick", "demo"]]),
    "test": (
        ".[test]",
        [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]],
    ),
    "lint": (
        ".[lint]",
        [["ruff", "format", "--check"], ["ruff", "check"], ["mypy"], ["lint-imports"]],
    ),
    "docs": (".[docs]", [[*SPHINX, ".", "docs/_build"]]),
}


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(task: str, requirement: str) -> None:
    stamp, project = ENVIRONMENT / f"installed-for-{task}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing into {ENVIRONMENT} ...", flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", requirement)
    stamp.write_bytes(project)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument(
        "arguments", nargs=argparse.REMAINDER, help="passed on to the task's program"
    )
    options = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("kerneltrick needs Python 3.11 or newer.")
    requirement, commands = TASKS[options.task]
    install(options.task, requirement)
    for command in commands:
        run(*command, *options.arguments)


if __name__ == "__main__":
    main()
