"""The table's rows. A new kind of row needs a `Scenario` and a line here."""

from collections.abc import Sequence
from dataclasses import dataclass

from .commands import COMMANDS, Commands
from .growth import Loading, OwnLifecycle
from .health import HealthChecks
from .lifecycle import Lifecycle
from .loads import LOADS
from .logs import LINES_IN_64_KB, LogFlood
from .managers import S6, Direct, LogFormat, Pm2, Runit, Supervisord
from .reading import Following, LastLines
from .scenario import Scenario
from .serving import ReloadsUnderLoad, Throughput
from .stress import Stress
from .targets import Target, at_least, at_most


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    scenario: Scenario
    figure: str
    targets: Sequence[Target] = ()
    """Meeting any one of them is enough."""


ROWS: Sequence[Row] = (
    Row("launch-100", "Launch 100 apps, ms", Lifecycle(100), "launch", [at_most(0.5, S6)]),
    Row("launch-1000", "Launch 1,000 apps, ms", Lifecycle(1000), "launch", [at_most(0.5, S6)]),
    Row("respawn", "Respawn after `kill -9`, ms", Lifecycle(100), "respawn", [at_most(0.5, Runit)]),
    Row("stop-100", "Stop 100 apps, ms", Lifecycle(100), "stop", [at_most(0.5, S6)]),
    Row("stop-1000", "Stop 1,000 apps, ms", Lifecycle(1000), "stop", [at_most(0.5, Runit)]),
    Row("memory-1", "PSS with 1 app, MB", Lifecycle(1), "memory", [at_most(2.5)]),
    Row("memory-100", "PSS with 100 apps, MB", Lifecycle(100), "memory", [at_most(0.35, Runit)]),
    Row(
        "memory-1000", "PSS with 1,000 apps, MB", Lifecycle(1000), "memory", [at_most(0.17, Runit)]
    ),
    Row("idle", "Wake-ups with 100 idle apps, per s", Lifecycle(100), "idle", [at_most(0)]),
    Row("status", "Status of 100 apps, ms", Lifecycle(100), "status", [at_most(1.5, Runit)]),
    Row(
        "health-cpu",
        "1,000 instances on their own ports, each checked by HTTP every second, % of a CPU",
        HealthChecks(1000),
        "cpu",
    ),
    Row("health-memory", "PSS with the same, MB", HealthChecks(1000), "memory"),
    Row(
        "log-raw-blocks",
        "Raw log in 64 KB writes, MB/s",
        LogFlood(LogFormat.RAW, LINES_IN_64_KB),
        "throughput",
        [at_least(2, Supervisord), at_least(0.8, Direct)],
    ),
    Row(
        "log-time-blocks",
        "Timestamped log in 64 KB writes, MB/s",
        LogFlood(LogFormat.TIME, LINES_IN_64_KB),
        "throughput",
        [at_least(5, S6)],
    ),
    Row(
        "log-raw-lines",
        "Raw log line by line, MB/s",
        LogFlood(LogFormat.RAW, 1),
        "throughput",
        [at_least(1, Supervisord)],
    ),
    Row(
        "log-time-lines",
        "Timestamped log line by line, MB/s",
        LogFlood(LogFormat.TIME, 1),
        "throughput",
        [at_least(2, S6)],
    ),
    Row(
        "http-new",
        "Two Node instances on one port, new connections per s",
        Throughput(keep_alive=False),
        "rate",
        [at_least(1.8, Pm2)],
    ),
    Row(
        "http-keep-alive",
        "The same with keep-alive, requests per s",
        Throughput(keep_alive=True),
        "rate",
        [at_least(1, Pm2)],
    ),
    Row(
        "http-reloads",
        "Failed requests over 12 reloads, 32 keep-alive clients",
        ReloadsUnderLoad(),
        "failed",
        [at_most(0)],
    ),
    *(
        Row(
            f"command-{count}-{figure}",
            f"`{timed.command}` with {count:,} {'app' if count == 1 else 'apps'}, ms",
            Commands(count),
            figure,
        )
        for figure, timed in COMMANDS.items()
        for count in (1, 100, 1000)
    ),
    *(
        Row(
            f"growth-{command}-{figure}-{count}",
            f"`{command}` of {count:,} apps, {unit}",
            Loading(command, count),
            figure,
        )
        for command in ("check", "plan")
        for figure, unit in [("time", "ms"), ("memory", "peak MB")]
        for count in (1000, 10_000)
    ),
    *(
        Row(f"growth-{figure}-{count}", title.format(count), OwnLifecycle(count), figure)
        for figure, title in [
            ("launch", "Launch {:,} apps, ms"),
            ("memory", "PSS with {:,} apps, MB"),
            ("status", "Status of {:,} apps, ms"),
            ("stop", "Stop {:,} apps, ms"),
        ]
        for count in (400, 4000)
    ),
    *(
        Row(f"stress-{name}-{figure}", f"{title}: {measure}, ms", Stress(load), figure)
        for name, (title, load) in LOADS.items()
        for figure, measure in [
            ("time", "its time"),
            ("respawn", "another app's slowest respawn"),
            ("control", "the same under a separate procman"),
            ("status", "the slowest status"),
        ]
    ),
    Row("read-small", "`logs -n 100` on 1 MB, ms", LastLines(1), "time"),
    Row("read-large", "`logs -n 100` on 1 GB, ms", LastLines(1000), "time"),
    Row("read-follow", "`logs -f` on a growing log, MB/s", Following(), "procman"),
    Row("read-tail", "`tail -f` on the same, MB/s", Following(), "tail"),
)
