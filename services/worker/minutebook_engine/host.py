"""What this machine, or this container, has to give."""

import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if _words(Path("/sys/devices/system/cpu/smt/active")) == ["1"] and cores > 4:
        cores //= 2  # Two threads of a core share its vector units.
    match _words(_CGROUP / "cpu.max"):
        case [quota, period] if quota.isdigit():
            return max(1, min(cores, int(quota) // int(period)))
    return cores


def cpu_features() -> set[str]:
    return set(_words(Path("/proc/cpuinfo")))


def has_gpu_driver() -> bool:
    """The second device is WSL's."""
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def available_memory() -> int:
    meminfo = _words(Path("/proc/meminfo"))
    if "MemAvailable:" in meminfo:
        available = int(meminfo[meminfo.index("MemAvailable:") + 1]) * 1024
    else:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    limits = _words(_CGROUP / "memory.max") + _words(_CGROUP / "memory/memory.limit_in_bytes")
    return min([available, *(int(limit) for limit in limits if limit.isdigit())])


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
