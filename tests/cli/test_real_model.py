import signal
import site
import subprocess
import sys
import tomllib
import venv
import zipfile

import openai
import pytest

from tests.cli.stack import ROOT, SMALL_MODEL, Stack, survivors

QUESTION = "What is the capital of France?"


def stream_an_answer(stack):
    client = openai.OpenAI(base_url=f"{stack.url}/v1", api_key=(stack.data / "admin.key").read_text().strip())
    messages = [{"role": "user", "content": QUESTION}]
    with client.chat.completions.create(model="any", messages=messages, temperature=0, max_tokens=12, stream=True) as s:
        return "".join(chunk.choices[0].delta.content or "" for chunk in s), s.response.headers["x-chat-id"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_package(wheel):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    packages = [*ROOT.glob("libs/*/minutebook_*"), *ROOT.glob("services/*/minutebook_*")]
    assert sorted(listed["packages"]) == sorted(str(package.relative_to(ROOT)) for package in packages)
    files = (path.relative_to(package.parent) for package in packages for path in package.rglob("*") if path.is_file())
    assert {str(file) for file in files if file.suffix != ".pyc"} - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_from_the_wheel_a_real_model_answers_and_the_chat_outlives_a_restart(wheel, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = install(wheel, tmp_path / "installed")
    paths = subprocess.check_output([python, "-c", "import sys; print(*sys.path, sep='\\n')"], cwd=tmp_path, text=True)
    assert [path for path in paths.splitlines() if path.startswith(str(ROOT)) and "site-packages" not in path] == []
    with Stack(tmp_path, program=python.with_name("minutebook")) as stack:
        answer, chat_id = stream_an_answer(stack.up("--model", SMALL_MODEL))
        assert "Paris" in answer

        family = stack.supervisor.family()
        assert stack.supervisor.stop(signal.SIGINT) == 0
        assert survivors(family) == []

        assert stack.up("--model", SMALL_MODEL).texts(chat_id) == [QUESTION, answer]


def install(wheel, folder):
    """Borrows this environment's libraries, but not its .pth files, which lead into the checkout."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", "--no-compile"]
    subprocess.run([*pip, wheel], check=True, cwd=folder)
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    return python
