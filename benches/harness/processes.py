"""Starts, finds, measures and ends the harness's own descendants, and no other process."""

import contextlib
import ctypes
import os
import resource
import select
import signal
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from .errors import MeasurementError

INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
OPEN_FILES = 16_384
CLEANUP_LIMIT_SECONDS = 30


class Deadline:
    """The time limit of a wait, which names what was awaited when it runs out."""

    def __init__(self, seconds: float, awaited: str) -> None:
        self._end = time.monotonic() + seconds
        self._complaint = f"waited {seconds:g} s for {awaited}"

    def seconds_left(self) -> float:
        left = self._end - time.monotonic()
        if left <= 0:
            raise MeasurementError(self._complaint)
        return left

    def sleep(self, seconds: float) -> None:
        time.sleep(min(seconds, self.seconds_left()))

    def wait_until_readable(self, descriptor: int) -> None:
        while not _is_readable(descriptor, self.seconds_left()):
            pass


class OwnProcess:
    """A descendant of the harness, and the only means by which the harness sends a signal.

    It cannot be built for any other process. It signals through a pidfd, which can name neither
    a group nor a later process with the same number.
    """

    _pidfd: int | None = None

    def __init__(self, pid: int) -> None:
        if pid <= 1:
            raise ProcessLookupError(f"{pid} cannot be a process of the benchmark")
        self.pid = pid
        # Opened before the check, so that a number reused in between leaves a dead handle.
        self._pidfd = os.pidfd_open(pid)
        if os.getpid() not in _ancestors(pid):
            raise ProcessLookupError(f"{pid} is not a process of the benchmark")

    def __del__(self) -> None:
        if self._pidfd is not None:
            os.close(self._pidfd)

    def fileno(self) -> int:
        assert self._pidfd is not None
        return self._pidfd

    def send(self, signal_number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.fileno(), signal_number)

    def wait(self, deadline: Deadline) -> None:
        deadline.wait_until_readable(self.fileno())

    def runs(self, program: Path) -> bool:
        try:
            return program.samefile(f"/proc/{self.pid}/exe")
        except (FileNotFoundError, ProcessLookupError):
            return False

    def pss_bytes(self) -> int:
        return 1024 * read_field(Path(f"/proc/{self.pid}/smaps_rollup"), "Pss")

    def cpu_seconds(self) -> float:
        """Of all its threads, past and present."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def context_switches_by_thread(self) -> dict[int, int]:
        switches = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                switches[int(task.name)] = sum(
                    read_field(task / "status", f"{kind}_ctxt_switches")
                    for kind in ("voluntary", "nonvoluntary")
                )
        return switches


class Command(OwnProcess):
    """A direct child, whose exit status can therefore be read."""

    @classmethod
    def spawn(
        cls, words: Sequence[str], environment: Mapping[str, str], stdout: Path, stderr: Path
    ) -> Self:
        append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        pid = os.posix_spawnp(
            words[0],
            list(words),
            environment,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, stdout, append, 0o600),
                (os.POSIX_SPAWN_OPEN, 2, stderr, append, 0o600),
            ],
            # Its own session, so that a manager that signals its group cannot reach the caller.
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        return cls(pid)

    def exit_status(self) -> int | None:
        """None while it runs; the negated signal number if a signal ended it."""
        result = os.waitid(os.P_PIDFD, self.fileno(), os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if result is None:
            return None
        return result.si_status if result.si_code == os.CLD_EXITED else -result.si_status

    def wait_for_success(self, deadline: Deadline) -> None:
        self.wait(deadline)
        if status := self.exit_status():
            raise MeasurementError(f"a command ended with status {status}")


def prepare_harness_process() -> None:
    if descendants():
        raise SystemExit("the harness has children that it did not start; use benches/run")
    # Daemons and orphans stay in this tree, where they are measured and cleaned up.
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    # Ending benches/run ends the benchmark.
    _prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard_limit), hard_limit))
    for interrupt in INTERRUPTS:
        signal.signal(interrupt, _interrupt_once)


def descendants() -> list[OwnProcess]:
    """Every living descendant, parents before their children."""
    children_of = defaultdict(list)
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            children_of[_parent(int(entry.name))].append(int(entry.name))
    pids = children_of.pop(os.getpid(), [])
    found = []
    for pid in pids:
        pids.extend(children_of.pop(pid, []))
        with contextlib.suppress(ProcessLookupError):
            found.append(OwnProcess(pid))
    return [process for process in found if not _is_readable(process.fileno(), 0)]


def wait_for_all(processes: Iterable[OwnProcess], deadline: Deadline) -> None:
    for process in processes:
        process.wait(deadline)


def kill_descendants() -> None:
    deadline = Deadline(CLEANUP_LIMIT_SECONDS, "killed processes to end")
    # A manager may start one more app while it is being killed.
    while _reap_and_tell_if_children_remain():
        deadline.sleep(0.001)
        remaining = descendants()
        for process in remaining:
            process.send(signal.SIGKILL)
        wait_for_all(remaining, deadline)


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def read_field(file: Path, name: str) -> int:
    """Reads a number from a file of `Name: 123 unit` lines."""
    for line in file.read_text().splitlines():
        if line.startswith(f"{name}:"):
            return int(line.split()[1])
    raise MeasurementError(f"{file} has no {name}")


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), f"prctl option {option} failed")


def _interrupt_once(_signal_number: int, _frame: object) -> None:
    # A second interrupt would cut the cleanup short.
    for interrupt in INTERRUPTS:
        signal.signal(interrupt, lambda *_: None)
    raise KeyboardInterrupt


def _reap_and_tell_if_children_remain() -> bool:
    try:
        while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG):
            pass
    except ChildProcessError:
        return False
    return True


def _is_readable(descriptor: int, timeout_seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(timeout_seconds * 1000))


def _parent(pid: int) -> int:
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, PermissionError) as error:
        raise ProcessLookupError(pid) from error
    _state, parent, *_ = stat.rpartition(b")")[2].split()
    return int(parent)


def _ancestors(pid: int) -> Iterator[int]:
    while pid := _parent(pid):
        yield pid
