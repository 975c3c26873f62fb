"""Describes the machine that the figures come from."""

import os
import platform
import tempfile
from pathlib import Path

from .processes import read_field


def describe() -> str:
    cores = len(os.sched_getaffinity(0))
    gibibytes = read_field(Path("/proc/meminfo"), "MemTotal") / 2**20
    return (
        f"{cores} cores of {_processor()}, {gibibytes:.0f} GiB, Linux {platform.release()}, "
        f"files on {_scratch_file_system()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _scratch_file_system() -> str:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    kinds = {Path(mount_point): kind for _device, mount_point, kind, *_ in mounts}
    scratch = Path(tempfile.gettempdir()).resolve()
    return next((kinds[path] for path in (scratch, *scratch.parents) if path in kinds), "unknown")
