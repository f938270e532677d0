import json
import time
import tomllib

import pytest

from minutebook_log.reload.messages import LastReload
from tests.reloading.support import write_config
from tests.support.api import text_of
from tests.support.deployment import scripted_deployment
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def stack():
    with scripted_deployment() as stack:
        stack.config = stack.folder / "minutebook.toml"
        stack.first = tomllib.loads(stack.config.read_text())
        stack.model = {"upstream": stack.upstream.url, "provider": "generic", "can_continue": False}
        yield stack.start(tools=1)
        assert "Traceback" not in stack.logs()
        assert " ERROR " not in stack.logs()


def reload(stack, **tables):
    write_config(stack.config, **stack.first | tables)
    return stack.command("reload")


def listed(api):
    return [model["id"] for model in api.http.get("/v1/models").json()["data"]]


def test_models_change_under_replies_that_cannot_be_continued(stack):
    api, upstream, narrow = stack.api, stack.upstream, stack.model | {"slots": 1}
    guardrails = {"old": {"pattern": "forbidden"}}
    assert reload(stack, models={"kept": narrow, "gone": narrow}, guardrails=guardrails).status == 0
    prompts = {model: script(words=3, hold=1) for model in ("kept", "gone")}
    running = [api.send(prompt, model=model) for model, prompt in prompts.items()]
    wait_until(lambda: all(map(upstream.connections, prompts.values())))
    queued = api.send("Hello", model="gone")

    changed = narrow | {"upstream_model": "other", "headers": {"x-token": "a-secret-value"}}
    result = reload(stack, models={"new": stack.model, "kept": changed}, gateway={"max_body_mb": 3})
    assert result.status == 0, result.errors
    assert "need a restart: gateway.max_body_mb." in result.output
    assert listed(api) == ["new", "kept"]
    assert api.complete("Hello", model="gone").status_code == 404
    assert api.complete(after := script(words=1), model="kept").status_code == 200
    assert upstream.asked(after)[0]["model"] == "other"

    upstream.release(*prompts.values())
    assert [text_of(api.finished(each)) for each in (*running, queued)] == [text(3), text(3), GREETING]
    assert [len(upstream.asked(prompt)) for prompt in prompts.values()] == [1, 1]
    entry = api.get("/audit/trail", event="ConfigReloaded")["data"][0]
    assert entry["events"][0]["models"] == {"added": ["new"], "changed": ["kept"], "removed": ["gone"]}
    assert entry["events"][0]["guardrails"]["removed"] == ["old"]
    assert "a-secret-value" not in json.dumps(entry)


def test_quotas_and_guardrails_apply_to_the_next_request(stack):
    quotas, guardrails = {"people": {"ada": {"requests_per_minute": 1}}}, {"rude": {"pattern": "bother"}}
    assert reload(stack, quotas=quotas, guardrails=guardrails).status == 0
    ada = stack.api.as_user("ada")
    assert [ada.complete("Hello").status_code for _ in range(2)] == [200, 429]
    assert stack.api.complete("Oh bother").json()["error"]["code"] == "guardrail_tripped"


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"guardrails": {"g": {"pattern": "("}}}, "guardrails.g.pattern"),
        ({"quotas": {"person": {"models": ["nowhere"]}}}, "'nowhere'"),
        ({"models": {"late": {"upstream": "http://127.0.0.1:1/v1", "api_key_env": "NOT_SET"}}}, "NOT_SET"),
    ],
)
def test_a_config_that_any_service_refuses_changes_nothing(stack, tables, reason):
    before = listed(stack.api), stack.api.get("/audit/trail", event="ConfigReloaded")
    result = reload(stack, **{"models": {"late": stack.model}} | tables)
    assert (result.status, reason in result.errors) == (78, True), result.errors
    assert (listed(stack.api), stack.api.get("/audit/trail", event="ConfigReloaded")) == before
    assert stack.api.complete("Hello").status_code == 200


def test_services_that_were_starting_during_a_reload_get_the_new_config(stack, tmp_path):
    guardrails, late = {"late": {"pattern": "overdue"}}, {}
    stack.on_log(lambda log: LastReload(agreed_at=time.time()).store(log.bus))
    write_config(
        new := tmp_path / "new.toml", **stack.first | {"models": {"late": stack.model}, "guardrails": guardrails}
    )
    for service in (stack.gateway, *stack.tools):
        service.crash()
    for role in ("gateway", "worker", "tools"):
        write_config(own := tmp_path / f"{role}.toml", **stack.first)
        how = {"program": "tests.reloading.overtaken", "MINUTEBOOK_CONFIG": str(own), "NEW_CONFIG": str(new)}
        late[role] = stack.spawn_gateway(**how) if role == "gateway" else stack.spawn(role, **how)
    stack.wait_for(*late.values())
    api = late["gateway"].api

    assert listed(api) == ["late"]
    assert api.complete("Hello", model="late").status_code == 200
    assert api.complete("It is overdue", model="late").json()["error"]["code"] == "guardrail_tripped"
