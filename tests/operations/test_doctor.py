import json
import os
import socket
from pathlib import Path

import pytest

from tests.support.service import ServiceProcess


@pytest.fixture
def nowhere():
    """A port that is ours, on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def doctor(tmp_path):
    def run(config, *flags, **variables):
        (path := tmp_path / "minutebook.toml").write_text(f"port = 0\n{config}")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MINUTEBOOK_")}
        flags, output = ["--config", str(path), "--data", str(tmp_path), *flags], tmp_path / "output"
        status = ServiceProcess(
            "minutebook_cli", "doctor", flags, inherited | variables, output, tmp_path / "errors"
        ).wait()
        assert "Traceback" not in (errors := Path(tmp_path, "errors").read_text()), errors
        return status, output.read_text()

    return run


def by_check(output):
    return {each["check"]: each for each in json.loads(output)["checks"]}


def test_a_sound_stack_that_is_running_has_no_fault(deployment):
    status, output, _ = deployment.command("doctor", "--json")
    assert (status, json.loads(output)["ok"]) == (0, True), output
    wanted = {"config", "nats", "postgres", "services", "record", "disk", "signing key", "device", "upstream plain"}
    assert wanted <= by_check(output).keys()


def test_a_wrong_password_is_named_and_not_shown(deployment):
    user, _, place = deployment.servers.postgres_url.partition("@")
    wrong = {"MINUTEBOOK_POSTGRES__URL": f"{user}hunter2@{place}", "MINUTEBOOK_NATS__PASSWORD": "hunter2"}
    status, output, errors = deployment.command("doctor", "--json", **wrong, MINUTEBOOK_NATS__USER="nobody")
    checks = by_check(output)
    assert status == 1 and "hunter2" not in output + errors
    assert "password" in checks["postgres"]["detail"] and "credentials" in checks["nats"]["advice"]


@pytest.mark.slow
def test_a_stack_that_is_down_is_no_fault(doctor, upstream):
    status, output = doctor(f'[models.scripted]\nupstream = "{upstream.url}"')
    assert status == 0 and f"{upstream.url} serves scripted" in output and "`minutebook up` will" in output


@pytest.mark.slow
def test_a_mistake_in_the_config_is_a_finding_too(doctor):
    status, output = doctor("prot = 1", "--json")
    assert status == 1 and "Did you mean port?" in by_check(output)["config"]["detail"]


@pytest.mark.slow
def test_every_fault_is_found_in_one_run_with_what_to_do(doctor, upstream, nowhere, tmp_path):
    (tmp_path / "signing.key").write_text("not a key")
    config = f"""
        plugins = ["absent.py"]
        postgres.url = "postgresql://someone@127.0.0.1:{nowhere}/views"
        gateway.min_free_disk_mb = 1_000_000_000
        oidc = {{ issuer = "http://127.0.0.1:{nowhere}", audience = "minutebook" }}
        quotas.person.models = ["misspelt"]
        shell.enabled = true
        tool_servers.gone.command = ["{tmp_path}/absent"]
        models.replicas.upstream = ["{upstream.url}", "http://127.0.0.1:{nowhere}/v1"]
        models.misplaced.upstream = "{upstream.url.removesuffix("/v1")}"
        models.keyless = {{ upstream = "{upstream.url}", api_key_env = "A_KEY_THAT_IS_NOT_SET" }}
        models.misnamed.upstream = "{upstream.url}"
        models.hollow = {{ checkpoint = "{tmp_path}", device = "cuda:99" }}
    """
    status, output = doctor(config, "--json", PATH=str(tmp_path))
    checks = by_check(output)
    faults = {name: each for name, each in checks.items() if each["status"] == "fault"}
    assert status == 1 and all(each["advice"] for each in faults.values())
    assert faults.keys() == {
        *("postgres", "disk", "signing key", "device", "model hollow", "shell", "plug-ins", "tool server gone"),
        *("upstream replicas", "upstream misplaced", "upstream keyless", "oidc", "quotas"),
    }
    assert checks["upstream misnamed"]["status"] == "warning" and "scripted" in checks["upstream misnamed"]["advice"]
