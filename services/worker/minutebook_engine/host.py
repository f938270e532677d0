"""What this machine, or this container, has to give."""

import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if _words(Path("/sys/devices/system/cpu/smt/active")) == ["1"] and cores > 4:
        cores //= 2  # Two threads of a core share its vector units.
    quotas = [int(limit[0]) // int(limit[1]) for limit in _limits("cpu.max")]
    return max(1, min([cores, *quotas]))


def cpu_features() -> set[str]:
    return set(_words(Path("/proc/cpuinfo")))


def has_gpu_driver() -> bool:
    """Whether a GPU driver is present. The second device path is WSL's."""
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def available_memory() -> int:
    meminfo = _words(Path("/proc/meminfo"))
    if "MemAvailable:" in meminfo:
        available = int(meminfo[meminfo.index("MemAvailable:") + 1]) * 1024
    else:
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    return min([available, *(int(limit[0]) for limit in limits)])


def _limits(name: str) -> list[list[str]]:
    """Reads the named file in our control group and in each one above it, wherever it sets a limit."""
    own = Path(next((line[4:] for line in _words(Path("/proc/self/cgroup")) if line.startswith("0::/")), ""))
    found = [_words(_CGROUP / group / name) for group in (own, *own.parents)]
    return [words for words in found if words and words[0].isdigit()]


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
