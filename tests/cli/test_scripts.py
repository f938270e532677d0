import importlib.util
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cli.stack import ROOT


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in map(Requirement, lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"Run scripts/pin for {wanted}."


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs the installer on Linux, and gives the commands that it would have run."""
    spec = importlib.util.spec_from_file_location("install", ROOT / "scripts" / "install.py")
    spec.loader.exec_module(installer := importlib.util.module_from_spec(spec))
    installer.VENV, installer.STAMP = tmp_path, tmp_path / "stamp"
    installer.PYTHON = installer.Path(sys.executable)
    monkeypatch.delenv("MINUTEBOOK_TORCH", raising=False)

    def set_up(*flags, gpu=False, failing=lambda command: False):
        commands = []

        def record(*command, quietly=False):
            commands.append(" ".join(map(str, command[2:])))
            return not failing(commands[-1])

        installer.succeeds, installer.has_gpu = record, lambda: gpu
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["install.py", *flags])
            patch.setattr(sys, "platform", "linux")
            installer.main()
        return [command for command in commands if " install " in command]

    return set_up


def test_without_a_gpu_the_cpu_build_of_torch_goes_in_first(set_up):
    torch, project = set_up()
    assert torch.endswith("+cpu")
    assert project.endswith("constraints.txt --editable .")


def test_with_a_gpu_pip_takes_the_ordinary_build(set_up):
    [project] = set_up(gpu=True)
    assert project.endswith("--editable .")


def test_when_no_source_has_the_cpu_build_it_stops_rather_than_fetch_cuda(set_up):
    with pytest.raises(SystemExit, match="MINUTEBOOK_TORCH=cuda"):
        set_up(failing=lambda command: command.endswith("+cpu"))


def test_a_second_run_installs_nothing_unless_it_needs_the_tools(set_up):
    assert set_up()
    assert set_up() == []
    assert set_up("--dev")[-1].endswith(".[dev]")
    assert set_up() == set_up("--dev") == []
