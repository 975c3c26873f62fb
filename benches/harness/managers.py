"""How each manager is configured, started, asked for its status and stopped."""

import abc
import enum
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .processes import Command

# procman's defaults, which are supervisord's too. pm2 does not rotate.
ROTATION_BYTES = 50_000_000
ROTATIONS_KEPT = 10


class LogFormat(enum.Enum):
    RAW = "raw"
    TIME = "time"


@dataclass(frozen=True)
class Log:
    folder: Path
    format: LogFormat

    @property
    def file(self) -> Path:
        """For the managers that are told a file and not a folder."""
        return self.folder / "app.log"


@dataclass(frozen=True)
class App:
    name: str
    command: Sequence[str]
    log: Log | None = None


@dataclass(frozen=True)
class NodeServer:
    name: str
    script: Path
    port: int
    instances: int


@dataclass(frozen=True)
class Programs:
    procman: Path
    tools: Path

    @property
    def child(self) -> Path:
        return self.tools / "child"


class Manager(abc.ABC):
    """One launch of a manager, which keeps all of its files in `folder`."""

    name: ClassVar[str]
    log_formats: ClassVar[frozenset[LogFormat]] = frozenset(LogFormat)
    supervises: ClassVar[bool] = True
    daemonizes: ClassVar[bool] = False
    tolerated_log_loss: ClassVar[Mapping[LogFormat, float]] = {}
    """The share of the output that may be missing, where a peer is known to drop some."""

    def __init__(self, programs: Programs, folder: Path) -> None:
        self.programs = programs
        self.folder = folder
        self.stderr = folder / "stderr"

    @classmethod
    @abc.abstractmethod
    def version(cls, programs: Programs) -> str: ...

    @abc.abstractmethod
    def configure(self, apps: Sequence[App]) -> None: ...

    @abc.abstractmethod
    def start(self) -> Command: ...

    @abc.abstractmethod
    def status(self) -> Command: ...

    def request_stop(self, started: Command) -> None:
        started.send(signal.SIGTERM)

    def environment(self) -> dict[str, str]:
        # Fixed and small, because its size shows in launch times and memory.
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}

    def spawn(self, *words: str | Path, stdout: Path = Path(os.devnull)) -> Command:
        return Command.spawn([str(word) for word in words], self.environment(), stdout, self.stderr)


class ServesNode(Manager):
    """One that can run a Node server: as several instances on one port, if it supervises."""

    @abc.abstractmethod
    def configure_server(self, server: NodeServer) -> None: ...


class Reloads(ServesNode):
    @abc.abstractmethod
    def reload(self, server: NodeServer) -> Command:
        """Replaces every instance, in the manager's gentlest way."""


class Procman(Reloads):
    name = "procman"

    @classmethod
    def version(cls, programs: Programs) -> str:
        return _output_of(programs.procman, "--version").removeprefix("procman ")

    def configure(self, apps: Sequence[App]) -> None:
        lines = []
        for app in apps:
            lines += [f"[apps.{app.name}]", f"command = {_toml(app.command)}"]
            if app.log:
                lines.append(f"stdout = {_toml(str(app.log.file))}")
                lines.append(f"log.format = {_toml(app.log.format.value)}")
        _write_lines(self.folder / "apps.toml", lines)

    def configure_server(self, server: NodeServer) -> None:
        lines = [
            f"[apps.{server.name}]",
            f"command = {_toml(['node', str(server.script)])}",
            f"instances = {server.instances}",
            f"port = {server.port}",
        ]
        _write_lines(self.folder / "apps.toml", lines)

    def configure_checked(self, command: Sequence[str], instances: int, port: int) -> None:
        lines = [
            "[apps.checked]",
            f"command = {_toml(command)}",
            f"instances = {instances}",
            f"port = {port}",
            'port_mode = "increment"',
            "ready.tcp = true",
            'health = { http = "/", interval = "1s" }',
        ]
        _write_lines(self.folder / "apps.toml", lines)

    def start(self) -> Command:
        return self.procman()

    def reload(self, server: NodeServer) -> Command:
        return self.procman("restart", server.name)

    def status(self) -> Command:
        return self.procman("status")

    def environment(self) -> dict[str, str]:
        return super().environment() | {"PROCMAN_HOME": str(self.folder / "home")}

    def procman(self, *arguments: str, file: str = "apps.toml") -> Command:
        return self.spawn(self.programs.procman, "-c", self.folder / file, *arguments)


class ServiceFolders(Manager):
    """The daemontools family: a folder for each app, with a `run` script in it."""

    services: Sequence[Path] = ()

    @classmethod
    def version(cls, programs: Programs) -> str:
        return _output_of("dpkg-query", "--show", "--showformat=${Version}", cls.name)

    @property
    def scan_folder(self) -> Path:
        return self.folder / "services"

    @abc.abstractmethod
    def configure_logger(self, log: Log) -> list[str]:
        """Returns the logger's command."""

    def configure(self, apps: Sequence[App]) -> None:
        self.services = [self.scan_folder / app.name for app in apps]
        for app, service in zip(apps, self.services, strict=True):
            self._write_run_script(service, app.command)
            if app.log:
                self._write_run_script(service / "log", self.configure_logger(app.log))
        # runsvdir sleeps for a second on a folder that has just changed, which is unusual for it.
        a_minute_ago = time.time() - 60
        os.utime(self.scan_folder, (a_minute_ago, a_minute_ago))

    @staticmethod
    def _write_run_script(service: Path, command: Sequence[str]) -> None:
        service.mkdir(parents=True)
        _write_lines(service / "run", ["#!/bin/sh", f"exec {shlex.join(command)}"])
        (service / "run").chmod(0o755)


class S6(ServiceFolders):
    name = "s6"

    def configure_logger(self, log: Log) -> list[str]:
        timestamp = ["T"] if log.format is LogFormat.TIME else []
        return ["s6-log", f"n{ROTATIONS_KEPT}", f"s{ROTATION_BYTES}", *timestamp, str(log.folder)]

    def start(self) -> Command:
        default_capacity = 500
        capacity = max(default_capacity, len(self.services) + 1)
        return self.spawn("s6-svscan", "-c", str(capacity), self.scan_folder)

    def status(self) -> Command:
        # s6-svstat takes one service.
        return self.spawn("sh", "-ec", 'for s; do s6-svstat "$s"; done', "sh", *self.services)


class Runit(ServiceFolders):
    """runsvdir is compiled for 1,000 services at most, so no row can give it more."""

    name = "runit"

    def configure_logger(self, log: Log) -> list[str]:
        _write_lines(log.folder / "config", [f"s{ROTATION_BYTES}", f"n{ROTATIONS_KEPT}"])
        timestamp = ["-tt"] if log.format is LogFormat.TIME else []
        return ["svlogd", *timestamp, str(log.folder)]

    def start(self) -> Command:
        return self.spawn("runsvdir", self.scan_folder)

    def status(self) -> Command:
        return self.spawn("sv", "status", *self.services)

    def request_stop(self, started: Command) -> None:
        # On TERM runsvdir would leave its services running.
        started.send(signal.SIGHUP)


class Supervisord(Manager):
    name = "supervisord"
    log_formats = frozenset({LogFormat.RAW})

    @classmethod
    def version(cls, programs: Programs) -> str:
        return _output_of(programs.tools / "venv/bin/supervisord", "--version")

    def configure(self, apps: Sequence[App]) -> None:
        socket = self.folder / "supervisord.sock"
        lines = [
            "[supervisord]",
            "nodaemon = true",
            f"logfile = {self.folder}/supervisord.log",
            f"pidfile = {self.folder}/supervisord.pid",
            f"childlogdir = {self.folder}",
            "[unix_http_server]",
            f"file = {socket}",
            "[supervisorctl]",
            f"serverurl = unix://{socket}",
            "[rpcinterface:supervisor]",
            "supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface",
        ]
        for app in apps:
            lines += [f"[program:{app.name}]", f"command = {shlex.join(app.command)}"]
            if app.log:
                lines.append(f"stdout_logfile = {app.log.file}")
        _write_lines(self.folder / "supervisord.conf", lines)

    def start(self) -> Command:
        return self._tool("supervisord")

    def status(self) -> Command:
        return self._tool("supervisorctl", "status")

    def _tool(self, name: str, *arguments: str) -> Command:
        program = self.programs.tools / "venv/bin" / name
        return self.spawn(program, "-c", self.folder / "supervisord.conf", *arguments)


class Pm2(Reloads):
    name = "pm2"
    daemonizes = True
    # When it adds times, it drops the unfinished line at the end of each read.
    tolerated_log_loss: ClassVar[Mapping[LogFormat, float]] = {LogFormat.TIME: 0.01}

    @classmethod
    def version(cls, programs: Programs) -> str:
        # `pm2 --version` would start a daemon.
        package = json.loads((programs.tools / "node_modules/pm2/package.json").read_text())
        return f"{package['version']} on Node {_output_of('node', '--version')}"

    def configure(self, apps: Sequence[App]) -> None:
        entries = []
        for app in apps:
            script, *arguments = app.command
            entry: dict[str, object] = {
                "name": app.name,
                "script": script,
                "args": arguments,
                "interpreter": "none",
            }
            if app.log:
                entry |= {"out_file": str(app.log.file), "time": app.log.format is LogFormat.TIME}
            entries.append(entry)
        self._write_ecosystem(entries)

    def configure_server(self, server: NodeServer) -> None:
        entry = {
            "name": server.name,
            "script": str(server.script),
            "exec_mode": "cluster",
            "instances": server.instances,
            "env": {"PORT": server.port},
        }
        self._write_ecosystem([entry])

    def _write_ecosystem(self, entries: Sequence[Mapping[str, object]]) -> None:
        (self.folder / "ecosystem.json").write_text(json.dumps({"apps": entries}))

    def start(self) -> Command:
        return self.pm2("start", self.folder / "ecosystem.json")

    def reload(self, server: NodeServer) -> Command:
        return self.pm2("reload", server.name)

    def status(self) -> Command:
        return self.pm2("list")

    def request_stop(self, started: Command) -> None:
        self.pm2("kill")

    def environment(self) -> dict[str, str]:
        return super().environment() | {
            "PM2_HOME": str(self.folder / "home"),
            # These two keep it off the network.
            "PM2_DISCRETE_MODE": "true",
            "PM2_DISABLE_VERSION_CHECK": "true",
        }

    def pm2(self, *arguments: str | Path) -> Command:
        return self.spawn(self.programs.tools / "node_modules/.bin/pm2", *arguments)


class Direct(ServesNode):
    """No manager: one bare process, which shows the limit of the raw log and HTTP rows."""

    name = "direct"
    log_formats = frozenset({LogFormat.RAW})
    supervises = False

    @classmethod
    def version(cls, programs: Programs) -> str:
        return "(no manager: one process writes to the file or serves the port itself)"

    def configure(self, apps: Sequence[App]) -> None:
        (self._app,) = apps

    def configure_server(self, server: NodeServer) -> None:
        self._app = App(server.name, ["env", f"PORT={server.port}", "node", str(server.script)])

    def start(self) -> Command:
        stdout = self._app.log.file if self._app.log else Path(os.devnull)
        return self.spawn(*self._app.command, stdout=stdout)

    def status(self) -> Command:
        raise NotImplementedError("there is no manager to ask")


MANAGERS: Sequence[type[Manager]] = (Procman, S6, Runit, Supervisord, Pm2, Direct)


def _toml(value: str | Sequence[str]) -> str:
    # JSON's strings, and arrays of them, are valid TOML.
    return json.dumps(value, ensure_ascii=False)


def _write_lines(file: Path, lines: Sequence[str]) -> None:
    file.write_text("\n".join(lines) + "\n")


def _output_of(*words: str | Path) -> str:
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return "(unknown version)"
    return result.stdout.strip()
