"""wrk, as a load on a loopback port."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from .errors import MeasurementError
from .processes import Command, Deadline

CLIENTS = 32
REPORT_SECONDS = 10


@dataclass(frozen=True)
class Tally:
    per_second: float
    failed: int
    """Socket errors, timeouts and error statuses."""


class Wrk:
    def __init__(self, folder: Path, port: int, seconds: int, *, keep_alive: bool) -> None:
        self._seconds = seconds
        self._report = folder / "wrk"
        self._report.write_text("")
        words = ["wrk", "--threads=1", f"--connections={CLIENTS}", f"--duration={seconds}s"]
        if not keep_alive:
            words += ["--header", "Connection: close"]
        words.append(f"http://127.0.0.1:{port}/")
        self._command = Command.spawn(words, {}, self._report, self._report)

    def interrupt(self) -> None:
        if self._command.exit_status() is not None:
            raise MeasurementError(f"wrk ended too soon: {self._report.read_text()}")
        self._command.send(signal.SIGINT)

    def wait(self) -> Tally:
        self._command.wait(Deadline(self._seconds + REPORT_SECONDS, "wrk to end"))
        report = self._report.read_text()
        rate = re.search(r"^Requests/sec: +([\d.]+)", report, re.MULTILINE)
        if not rate or not float(rate[1]):
            raise MeasurementError(f"wrk had no answer: {report}")
        failures = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
        return Tally(float(rate[1]), sum(map(int, re.findall(r"\d+", failures))))
