"""Builds the C step on first use, and loads it."""

import os
import platform
import shlex
import subprocess
from ctypes import CDLL, c_char_p, c_int, c_size_t, c_void_p
from hashlib import sha256
from pathlib import Path

from minutebook_engine.backends.cpu.disk_cache import cached_file
from minutebook_engine.host import cpu_features

SOURCES = Path(__file__).with_name("c")
PORTABLE = ("-O3", "-std=gnu11", "-fno-math-errno", "-Wno-psabi", "-shared", "-fPIC", "-pthread")
AVX2 = (*PORTABLE, "-DUSE_AVX2", "-mavx2", "-mfma", "-mf16c")

_SIGNATURES = {
    "packed_size": (c_size_t, [c_int, c_int]),
    "pack_rows": (None, [c_void_p, c_int, c_int, c_int, c_void_p]),
    "workspace_create": (c_void_p, [c_void_p]),
    "workspace_destroy": (None, [c_void_p]),
    "run_step": (c_char_p, [c_void_p, c_void_p]),
}


class CannotBuild(Exception):
    """The C step cannot be built. The message is a clause that gives the reason."""


def best_flags() -> tuple[str, ...]:
    return AVX2 if {"avx2", "fma", "f16c"} <= cpu_features() else PORTABLE


def load_library(folder: Path, flags: tuple[str, ...]) -> CDLL:
    recipe = [platform.machine(), platform.libc_ver(), flags, [path.read_bytes() for path in _sources("*.[ch]")]]
    path = folder / f"step-{sha256(repr(recipe).encode()).hexdigest()[:16]}.so"
    library = CDLL(str(cached_file(path, lambda draft: _build(draft, flags), _matches_checksum)))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _sources(pattern: str) -> list[Path]:
    return sorted(SOURCES.glob(pattern))


def _build(output: Path, flags: tuple[str, ...]) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, *flags, f"-I{SOURCES}", "-x", "c", "-", "-o", str(output), "-lm"]
    # As one unit it builds in half the time: most goes into reading the processor's headers.
    unit = "".join(f'#include "{path.name}"\n' for path in _sources("*.c"))
    try:
        subprocess.run(command, input=unit, capture_output=True, text=True, check=True)
    except (FileNotFoundError, PermissionError):
        raise CannotBuild(f"there is no C compiler ({compiler[0]})") from None
    except subprocess.CalledProcessError as error:
        complaint = next((line for line in error.stderr.splitlines() if "error" in line), f"status {error.returncode}")
        raise CannotBuild(f"{compiler[0]} failed ({complaint})") from None
    _checksum_path(output).write_bytes(sha256(output.read_bytes()).digest())


def _checksum_path(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] + ".sha256")


def _matches_checksum(path: Path) -> bool:
    """Checks the library's checksum, since loading a damaged one would crash the engine at every start."""
    return _checksum_path(path).exists() and _checksum_path(path).read_bytes() == sha256(path.read_bytes()).digest()
