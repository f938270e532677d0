import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from minutebook_settings import ConfigError, LocalModel, Settings, UpstreamModel, find_model, load, stack_file

CONFIG = """
port = 8700

[models.smol]
checkpoint = "org/smol"

[models."llama3.1:latest"]
upstream = "http://127.0.0.1:8000/v1/"
aliases = ["gpt-4o"]
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("MINUTEBOOK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MINUTEBOOK_DATA", str(tmp_path / "data"))


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "minutebook.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def stack(tmp_path):
    settings = Settings(
        port=9000,
        admin_key="the key of the stack",
        nats={"url": "nats://127.0.0.1:15000", "user": "minutebook", "password": "secret"},
        models={"stacks": {"checkpoint": "org/stacks"}},
    )
    stack_file(tmp_path / "data").parent.mkdir(parents=True)
    stack_file(tmp_path / "data").write_text(settings.model_dump_json())
    return settings


def test_flags_beat_the_environment_which_beats_the_config_which_beats_the_stack(write, stack, monkeypatch):
    assert load().port == 9000
    monkeypatch.setenv("MINUTEBOOK_CONFIG", str(write(CONFIG)))
    assert load().port == 8700
    monkeypatch.setenv("MINUTEBOOK_PORT", "8800")
    assert load(port=None).port == 8800
    assert load(port=8900).port == 8900


def test_a_command_joins_the_stack_in_its_data_folder_but_up_does_not(stack):
    assert (load().nats, load().admin_key, load().models) == (stack.nats, stack.admin_key, stack.models)
    assert load(join=False).nats.url == ()


def test_the_stacks_password_is_never_sent_to_another_server(stack):
    assert load(nats={"url": "nats://127.0.0.1:15001"}).nats.password is None


def test_a_configs_models_replace_the_stacks_and_keep_their_order(write, stack):
    assert list(load(config=write(CONFIG)).models) == ["smol", "llama3.1:latest"]


def test_a_stack_that_was_told_to_choose_its_port_is_still_found(write, stack):
    assert load(config=write("port = 0")).port == 9000
    assert load(port=0).port == 0


def test_relative_paths_start_at_the_config_file(write, tmp_path, monkeypatch):
    monkeypatch.delenv("MINUTEBOOK_DATA")
    (tmp_path / "weights").mkdir()
    config = write('data = "kept"\nnats.tls_ca = "ca.pem"\nmodels.own.checkpoint = "weights"')
    settings = load(config=config)
    assert (settings.data, settings.nats.tls_ca) == (tmp_path / "kept", tmp_path / "ca.pem")
    assert settings.models["own"].checkpoint == str(tmp_path / "weights")


@pytest.mark.parametrize("password", ["12345", "1e5", "null", "true", '{"a": 1}'])
def test_a_password_from_the_environment_stays_text(password, monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_NATS__PASSWORD", password)
    assert load().nats.password == password


def test_a_list_from_the_environment_is_split_at_commas(monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_NATS__URL", "nats://a:4222, nats://b:4222")
    assert load().nats.url == ("nats://a:4222", "nats://b:4222")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(write, encoding):
    plain = load(config=write(CONFIG))
    assert load(config=write(CONFIG.replace("\n", "\r\n").encode(encoding))) == plain


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("prot = 1", "prot is not a setting. Did you mean port?"),
        ("[nats]\nreplica = 3", "nats.replica is not a setting. Did you mean replicas?"),
        ("[gateway]\nzzz = 3", "The settings here are max_body_mb"),
        (
            '[models.a]\ncheckpoint = "x"\nquantise = "int8"',
            "models.a.quantise is not a setting. Did you mean quantize?",
        ),
        ('[models.a]\ncheckpiont = "x"', "Did you mean checkpoint?"),
        ('[models.llama3.1]\ncheckpoint = "x"', "a name with a dot needs quotes"),
        ('[models.a]\ncheckpoint = "x"\nupstream = "http://h/v1"', "either `checkpoint` or `upstream`"),
        ('[models.a]\nupstream = "h:8000"', "models.a.upstream: must be an address"),
        ('[[models]]\ncheckpoint = "x"', "models: Input should be a valid dictionary"),
        ('[nats]\nlisten = "4222"', "nats.listen: must be a host and a port"),
        ("port = 70000", "port: Input should be less than or equal to 65535"),
        ("port = ", "is not valid TOML"),
        (b"# caf\xe9", "is not UTF-8"),
    ],
)
def test_a_mistake_is_named(write, config, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(config=write(config))


@pytest.mark.parametrize(
    "config",
    ['admin_key = "hunter2"', 'postgres.url = "mysql://u:hunter2@h"', 'models.a.upstream = "http://u:hunter2@h/v1"'],
)
def test_a_refusal_never_repeats_a_secret(write, config):
    with pytest.raises(ConfigError) as refusal:
        load(config=write(config))
    assert "hunter2" not in str(refusal.value)


def test_a_name_beats_an_alias_which_beats_the_star():
    models = {
        "any": LocalModel(checkpoint="x", aliases=["*", "big"]),
        "big": LocalModel(checkpoint="y", aliases=["gpt-4o"]),
    }
    assert [find_model(models, asked) for asked in ("big", "gpt-4o", "other", None)] == ["big", "big", "any", "any"]
    assert find_model({"big": models["big"]}, "other") is None


def test_every_setting_is_documented():
    page = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    tables = [field.annotation for field in Settings.model_fields.values() if isinstance(field.default, BaseModel)]
    names = {name for table in (Settings, LocalModel, UpstreamModel, *tables) for name in table.model_fields}
    assert {name for name in names if not re.search(rf"`\[?{name}[`\].]", page)} == set()
