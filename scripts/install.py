"""Installs minutebook into .venv at the versions in constraints.txt, unless it is there already."""

import argparse
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
CONSTRAINTS = ROOT / "constraints.txt"
STAMP = VENV / "minutebook-installed"
UV = "uv==0.13.15"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="add the tools for tests and checks")
    parser.add_argument(
        "--torch", choices=("auto", "cpu", "cuda"), default=os.environ.get("MINUTEBOOK_TORCH") or "auto"
    )
    arguments = parser.parse_args()
    with CONSTRAINTS.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        extras = "[dev]" if arguments.dev else ""
        inputs = fingerprint(arguments.torch)
        if not (PYTHON.exists() and STAMP.exists() and STAMP.read_text() in (inputs + extras, inputs + "[dev]")):
            install(extras, arguments.torch)
            STAMP.write_text(inputs + extras)


def fingerprint(torch: str) -> str:
    inputs = [str(ROOT).encode(), torch.encode(), (ROOT / "pyproject.toml").read_bytes(), CONSTRAINTS.read_bytes()]
    return hashlib.sha256(b"\0".join(inputs)).hexdigest()


def install(extras: str, torch: str) -> None:
    print(f"Setting up {VENV}. The first time, this takes a few minutes.", flush=True)
    if not succeeds(PYTHON, "-m", "pip", "--version", quietly=True):
        create_venv()
    # On Linux, torch's ordinary build is the CUDA one, with gigabytes of libraries.
    if sys.platform == "linux" and (torch == "cpu" or (torch == "auto" and not has_gpu())):
        install_cpu_torch()
    elif installed_torch().endswith("+cpu"):
        pip("uninstall", "--yes", "torch")
    # Compiling every file of the test clients takes longer than the tests that use them.
    if not pip(
        "install", *(["--no-compile"] if extras else []), "--constraint", CONSTRAINTS, "--editable", f".{extras}"
    ):
        sys.exit("pip could not install minutebook. Its reason is above.")
    # Where Python is told to write no bytecode, every service would otherwise compile all of this at each start.
    succeeds(PYTHON, "-m", "compileall", "-q", "libs", "services")


def create_venv() -> None:
    if not succeeds(Path(sys.executable).resolve(), "-m", "venv", "--clear", VENV):
        sys.exit("Cannot make a virtual environment. On Debian and Ubuntu, install the package python3-venv.")


def has_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None and succeeds("nvidia-smi", "--list-gpus", quietly=True)


def installed_torch() -> str:
    found = [path.stem.removeprefix("torch-") for path in VENV.glob("lib/*/site-packages/torch-*.dist-info")]
    return found[0] if found else ""


def install_cpu_torch() -> None:
    """From pip's own sources if they have it, and otherwise from its makers' index, which uv knows."""
    [pinned] = re.findall(r"^torch==([\w.]+)", CONSTRAINTS.read_text(), re.MULTILINE)
    wanted = f"torch=={pinned}+cpu"
    print(f"Installing {wanted}", flush=True)
    if pip("install", "--no-deps", wanted, quietly=True):
        return
    from_makers = ("-m", "uv", "pip", "install", "--python", PYTHON, "--no-deps", "--torch-backend=cpu", wanted)
    if not (pip("install", UV) and succeeds(PYTHON, *from_makers)):
        sys.exit(f"Cannot get {wanted}. With MINUTEBOOK_TORCH=cuda, the larger ordinary build serves a CPU as well.")


def pip(*arguments: str | Path, quietly: bool = False) -> bool:
    return succeeds(PYTHON, "-m", "pip", "--disable-pip-version-check", *arguments, quietly=quietly)


def succeeds(*command: str | Path, quietly: bool = False) -> bool:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=quietly).returncode == 0
    except OSError:
        return False


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
