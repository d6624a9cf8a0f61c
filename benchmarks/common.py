"""What the benchmarks share: running a process, and printing a figure."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEER_SCRIPTS = Path(__file__).with_name("peer_scripts")
REQUIREMENTS = {
    "fastai": ["fastai", "timm"],
    "autogluon": ["autogluon.multimodal"],
    "transformers": ["transformers[torch]", "torchvision", "pillow"],
}


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    output: str

    @property
    def rows(self) -> list[Any]:
        return [json.loads(line) for line in self.output.splitlines()]


def python(*arguments: object, executable: str = sys.executable) -> Measured:
    """Time a whole Python process, start-up included. Peak memory is as Linux counts it."""
    start = time.perf_counter()
    command = [executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and "compare" not in command:  # its rows say which runs failed
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Measured(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output)


def environment(work: Path, peer: str) -> str:
    """The Python of the peer's own environment, which is made on first use."""
    folder = work / "environments" / peer
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [folder / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]]
    subprocess.run(install, check=True)
    return str(folder / "bin/python")


def sportlens(*arguments: object) -> Measured:
    afresh = ["--no-resume"] if arguments[0] in ("predict", "timeline") else []
    return python("-m", "sportlens", *arguments, *afresh, "--format", "jsonl")


def percent(estimate: dict[str, float]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * value for value in estimate.values()))


def evaluate(model: Path, data: Path, *options: str) -> dict[str, Any]:
    return sportlens("evaluate", model, data, "--report", f"{model}.html", *options).rows[0]


def show(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def show_rows(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        test, validation = (
            "{:.1f} ± {:.1f}".format(*(100 * (v or 0) for v in (row[key] or {1: 0, 2: 0}).values()))
            for key in ("accuracy", "validation_accuracy")
        )
        seeds = ", ".join(
            "failed" if run["failure"] else f"{100 * run['accuracy']:.1f}" for run in row["runs"]
        )
        times = " + ".join(f"{seconds:.0f} s" for seconds in row["stage_seconds"].values())
        name = f"{row['recipe']}, {row['balance']}, {row['backbone']}"
        show(
            name,
            f"{test} ({seeds}); validation {validation}; {times}; {row['size_mb'] or 0:.0f} MB",
        )


def main(
    description: str | None, parts: Mapping[str, Callable[[Path, Path], None]], subfolder: str = ""
) -> None:
    """Run the chosen parts. Each gets the data folder or its `subfolder`, and a work folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds images/, clips/ and video/")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--work", type=Path, help="keep models and caches here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(exist_ok=True)
        os.environ["SPORTLENS_CACHE"] = str(work / "cache")
        # An installed package has its bytecode, so no run should compile its libraries anew.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in options.only or parts:
            parts[name](options.data.resolve() / subfolder, work)
