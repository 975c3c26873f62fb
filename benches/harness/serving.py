"""The scenarios of a Node server whose instances share a port."""

import contextlib
import http.client
import socket
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from .errors import MeasurementError
from .managers import Manager, NodeServer, Reloads, ServesNode
from .processes import Deadline
from .scenario import Figures
from .trial import TIME_LIMIT_SECONDS, Trial
from .wrk import Wrk

SCRIPT = Path(__file__).resolve().parent.parent / "server/server.cjs"
INSTANCES = 2
WARM_UP_SECONDS = 1
LOAD_SECONDS = 5
RELOADS = 12
RELOADS_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Throughput:
    keep_alive: bool

    def applies_to(self, manager: type[Manager]) -> bool:
        return issubclass(manager, ServesNode)

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        server = _launch(trial)
        for seconds in (WARM_UP_SECONDS, LOAD_SECONDS):
            wrk = Wrk(trial.manager.folder, server.port, seconds, keep_alive=self.keep_alive)
            tally = wrk.wait()
        if tally.failed:
            raise MeasurementError(f"{tally.failed} requests failed with nothing restarting")
        yield "rate", tally.per_second


@dataclass(frozen=True)
class ReloadsUnderLoad:
    def applies_to(self, manager: type[Manager]) -> bool:
        return issubclass(manager, Reloads)

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures:
        assert isinstance(trial.manager, Reloads)
        server = _launch(trial)
        pids = _wait_for_pids(server)
        deadline = Deadline(RELOADS_LIMIT_SECONDS, f"{RELOADS} reloads")
        wrk = Wrk(trial.manager.folder, server.port, RELOADS_LIMIT_SECONDS, keep_alive=True)
        for _ in range(RELOADS):
            trial.manager.reload(server).wait_for_success(deadline)
            pids = _wait_for_pids(server, other_than=pids)
        wrk.interrupt()
        yield "failed", wrk.wait().failed


def _launch(trial: Trial) -> NodeServer:
    assert isinstance(trial.manager, ServesNode)
    instances = INSTANCES if trial.manager.supervises else 1
    server = NodeServer("web", SCRIPT, _free_port(), instances)
    trial.manager.configure_server(server)
    started = trial.manager.start()
    if trial.manager.daemonizes:
        started.wait_for_success(Deadline(TIME_LIMIT_SECONDS, "the server to start"))
    _wait_for_pids(server)
    return server


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_for_pids(server: NodeServer, other_than: Set[int] = frozenset()) -> set[int]:
    deadline = Deadline(TIME_LIMIT_SECONDS, f"{server.instances} new instances to answer")
    pids: set[int] = set()
    while len(pids) < server.instances:
        deadline.sleep(0.01)
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=5)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/")
            pids |= {int(connection.getresponse().read())} - other_than
    return pids
