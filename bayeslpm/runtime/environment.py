"""What the machine grants this process: cores, memory, and a folder for compiled code."""

import atexit
import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders whose limits bind this process, under either version of Linux's cgroups."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / x for x in (group, *group.parents))


@cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for folder in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No such file, or "max".
                quota, period = map(int, " ".join((folder / x).read_text() for x in names).split())
                quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return math.ceil(min(len(affinity(0)) if affinity else os.cpu_count() or 1, _cpu_quota()))


def available_memory() -> int:
    """Bytes that are free, within `ulimit -v` and any container's cap."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            room.append(cap - process.memory_info().vms)
    for folder in _cgroups("memory"):
        for names in (("max", "current"), ("limit_in_bytes", "usage_in_bytes")):
            with suppress(OSError, ValueError):
                cap, used = (int((folder / f"memory.{x}").read_text()) for x in names)
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # Cached files count as used, but the kernel gives them up on demand.
                cached = sum(int(counts.get(x, 0)) for x in ("active_file", "inactive_file"))
                room.append(cap - used + cached)
    return min(room)


def lend_compile_folder() -> None:
    """PyTensor cannot be imported without a folder to write in. Lend one if home is read-only."""
    home, flags = Path(os.path.expanduser("~")), os.environ.get("PYTENSOR_FLAGS", "")
    usual, settings = home / ".pytensor", home / ".pytensorrc"
    chosen = "base_compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(settings)
    if not (chosen or os.access(usual if os.path.exists(usual) else home, os.W_OK)):
        folder = mkdtemp(prefix="bayeslpm-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
