import os
import re

import pytest

from minutebook_settings import ConfigError, LocalModel, Settings, find_model, load, stack_file
from minutebook_settings.stack_files import trial_file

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


def test_only_those_who_name_a_reload_get_its_settings_and_only_while_it_is_on_trial(stack, tmp_path):
    new = Settings(models={"new": {"checkpoint": "org/new"}})
    (trial := trial_file(tmp_path / "data", "01")).write_text(new.model_dump_json())
    assert [list(load(trial=id).models) for id in (None, "01", "02")] == [["stacks"], ["new"], ["stacks"]]
    trial.unlink()
    assert load(trial="01").models == stack.models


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


@pytest.mark.parametrize("written", ["https://a.org, https://b.org", '["https://a.org", "https://b.org"]'])
def test_any_list_from_the_environment_is_json_or_has_commas(written, monkeypatch):
    for name in ("NATS__URL", "CHATKIT__ALLOWED_ORIGINS", "QUOTAS__KEY__MODELS", "MODELS__BIG__UPSTREAM"):
        monkeypatch.setenv(f"MINUTEBOOK_{name}", written)
    settings = load()
    lists = settings.nats.url, settings.chatkit.allowed_origins, settings.quotas.key.models
    assert {*lists, settings.models["big"].upstream} == {("https://a.org", "https://b.org")}


def test_a_key_loses_the_line_break_that_a_secrets_file_gave_it(monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_ADMIN_KEY", "sixteen or more letters\r\n")
    assert load().admin_key == "sixteen or more letters"


def test_a_bad_variable_is_blamed_and_not_the_config(write, monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_NATS__REPLICAS", "many")
    with pytest.raises(ConfigError, match=re.escape("(MINUTEBOOK_NATS__REPLICAS): nats.replicas")):
        load(config=write(CONFIG))


def test_a_keyword_may_be_in_any_case_and_a_command_may_be_one_line(write):
    config = """
    models.a = { checkpoint = "x", device = "CUDA:1" }
    guardrails.g = { pattern = "x", on = ["Input"] }
    tool_servers.s.command = "serve --root 'My Files'"
    """
    settings = load(config=write(config))
    assert (settings.models["a"].device, settings.guardrails["g"].on) == ("cuda:1", ("input",))
    assert settings.tool_servers["s"].command == ("serve", "--root", "My Files")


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
        ('[models.llama3.1]\ncheckpoint = "x"', 'needs quotes, as in [models."llama3.1"]'),
        ('[models.a]\ncheckpoint = "x"\nupstream = "http://h/v1"', "either `checkpoint` or `upstream`"),
        ('[models.a]\nupstream = "h:8000"', "models.a.upstream: must be an address"),
        ('[[models]]\ncheckpoint = "x"', "models must be a table"),
        ("[models.a]\nupstream = []", "models.a.upstream: "),
        ('[models.a]\ncheckpoint = "x"\nplugins = ["a.py"]', "`plugins` belongs at the top of the file"),
        ('[models.a]\ncheckpoint = "x"\ncan_continue = true', "is only for a model with `upstream`"),
        ('[models.a]\ncheckpoint = "x"\nprice = { inpt = 1, output = 2 }', "Did you mean input?"),
        ('[models.a]\ncheckpoint = "x"\nprice = { output = 2 }', "models.a.price.input is missing"),
        ("[models.a]\nprice = { input = 1, output = 2 }", "either `checkpoint` or `upstream`"),
        ("[quotas.people.ada]\ncost_a_day = 1", "Did you mean cost_per_day?"),
        ("retention.door_days.open_ai = 9", "retention.door_days.open_ai: Input should be 'native', 'openai'"),
        ('seals.former_keys = ["signing.key"]', "must be a public key"),
        ("gateway.worker_wait = inf", "finite"),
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
    [
        'admin_key = "hunter2"',
        'postgres.url = "mysql://u:hunter2@h"',
        'models.a.upstream = "http://u:hunter2@h/v1"',
        'transcription.api_key_env = "sk-hunter2"',
    ],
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
