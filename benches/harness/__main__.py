"""The command line."""

import argparse
import datetime
import math
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from . import machine, processes, runner
from .managers import MANAGERS, Procman, Programs
from .report import Report
from .rows import ROWS

DEFAULT_REPETITION = runner.Repetition(runs=3, patience_seconds=15)

Choice = TypeVar("Choice")


def selection_from(choices: Mapping[str, Choice]) -> Callable[[str], list[Choice]]:
    """Parses `a,b`, where each word is a name or its leading parts: `log-raw`, `launch`."""

    def select(text: str) -> list[Choice]:
        chosen = set()
        for word in text.split(","):
            matches = {name for name in choices if f"{name}-".startswith(f"{word}-")}
            if not matches:
                raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join(choices)}")
            chosen |= matches
        return [choice for name, choice in choices.items() if name in chosen]

    return select


def exact_repetition(text: str) -> runner.Repetition:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return runner.Repetition(int(text), patience_seconds=math.inf)


def parse_arguments() -> argparse.Namespace:
    rows = {row.name: row for row in ROWS}
    managers = {manager.name: manager for manager in MANAGERS}
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measures procman beside other process managers and prints a Markdown table.",
        epilog="The exit status is 1 if a measurement failed. A missed target is no failure.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--rows",
        type=selection_from(rows),
        default=ROWS,
        metavar="A,B",
        help=f"names, or their leading parts such as 'launch', from: {', '.join(rows)}",
    )
    parser.add_argument(
        "--managers",
        type=selection_from(managers),
        default=MANAGERS,
        metavar="A,B",
        help=f"from: {', '.join(managers)}",
    )
    parser.add_argument(
        "--runs",
        dest="repetition",
        type=exact_repetition,
        default=DEFAULT_REPETITION,
        metavar="N",
        help=f"take medians of N runs (default: {DEFAULT_REPETITION.runs}, fewer where it is slow)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    parser.add_argument(
        "--procman",
        type=Path,
        default=Path("target/release/procman"),
        metavar="PATH",
        help="measure this binary and build none",
    )
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if Procman in arguments.managers and not os.access(arguments.procman, os.X_OK):
        parser.error(f"{arguments.procman} is not a program")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    programs = Programs(arguments.procman.resolve(), arguments.tools.resolve())
    managers = [
        manager
        for manager in arguments.managers
        if any(row.scenario.applies_to(manager) for row in arguments.rows)
    ]
    processes.prepare_harness_process()
    report = Report(
        date=datetime.date.today().isoformat(),
        machine=machine.describe(),
        versions={manager.name: manager.version(programs) for manager in managers},
        runs=arguments.repetition.runs,
        results=runner.measure(arguments.rows, managers, programs, arguments.repetition),
    )
    print(report.markdown())
    if arguments.json:
        arguments.json.write_text(report.json())
    return 1 if any(result.errors for result in report.results) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
