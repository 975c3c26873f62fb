"""The harness's end of child/child.rs: its command line, its reports and its output."""

import contextlib
import enum
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from .processes import Deadline

LINE_BYTES = 100
FILLER = b"~"
END_MARK = b"$"
REPORT_LAYOUT = struct.Struct("=4Q")


class Event(enum.Enum):
    STARTED = 0
    BEGAN_WRITING = 1
    FINISHED_WRITING = 2
    ASKED = 3


@dataclass(frozen=True)
class Report:
    event: Event
    index: int
    pid: int
    time: float
    """In seconds, comparable with `time.monotonic()`."""


class Children:
    """The children of one launch."""

    def __init__(self, program: Path, folder: Path) -> None:
        self._program = program
        self._reports_path = folder / "reports"
        self._gate_path = folder / "gate"
        self._reports_fifo = _open_new_fifo(self._reports_path)
        self._gate_fifo = _open_new_fifo(self._gate_path)
        self._reports: dict[Event, list[Report]] = {event: [] for event in Event}

    def close(self) -> None:
        os.close(self._reports_fifo)
        os.close(self._gate_fifo)

    def sleeper_command(self, index: int) -> list[str]:
        return [str(self._program), str(self._reports_path), str(index)]

    def server_command(self) -> list[str]:
        """For procman, which fills in the variables."""
        return [str(self._program), str(self._reports_path), "${PROCMAN_INSTANCE}", "${PORT}"]

    def writer_command(self, lines: int, lines_per_write: int) -> list[str]:
        return [*self.sleeper_command(0), str(self._gate_path), str(lines), str(lines_per_write)]

    def release_writer(self) -> None:
        os.write(self._gate_fifo, b"\0")

    def reports(self, event: Event) -> list[Report]:
        """All reports of this kind so far, in order of arrival."""
        with contextlib.suppress(BlockingIOError):
            while records := os.read(self._reports_fifo, 1024 * REPORT_LAYOUT.size):
                for code, index, pid, nanoseconds in REPORT_LAYOUT.iter_unpack(records):
                    report = Report(Event(code), index, pid, nanoseconds / 1e9)
                    self._reports[report.event].append(report)
        return list(self._reports[event])

    def wait_for(self, event: Event, deadline: Deadline, skip: int = 0) -> Report:
        while len(reports := self.reports(event)) <= skip:
            deadline.wait_until_readable(self._reports_fifo)
        return reports[skip]


def _open_new_fifo(path: Path) -> int:
    os.mkfifo(path)
    # Holding both ends means that no child blocks in `open` and no read sees an end of file.
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)
