from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from minutebook_events import assistants as rules
from minutebook_events.audit.restrictions import AssistantRestriction
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.foreign_exports.assistants import assistant_in
from minutebook_events.foreign_exports.conversation import EmptyChat

ADA, NOW = Actor(kind="account", id="acct_ada"), datetime(2026, 1, 1, tzinfo=UTC)
IDS, TEXTS = st.sampled_from("ab"), st.sampled_from(["", "Be brief.", "Be kind."])
COMMANDS = st.one_of(
    st.builds(lambda id, text: creating(id, instructions=text), IDS, TEXTS),
    st.builds(rules.ChangeAssistant, IDS, st.fixed_dictionaries({"instructions": TEXTS})),
    st.builds(rules.SetAssistantReaders, IDS, st.sets(IDS)),
    st.builds(rules.DeleteAssistant, IDS),
)
KEYS = st.sampled_from(
    ["system", "stop", "top_k", "custom_params", "toolIds", "defaultFeatureIds", "knowledge", "name"]
)
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5), lambda it: st.lists(it) | st.dictionaries(KEYS, it), max_leaves=8
)


def creating(id, **settings):
    return rules.CreateAssistant(id, id, rules.AssistantSettings(name=id, **settings))


def after(*commands, state=None):
    for command in commands:
        state = rules.evolve(state, rules.decide(command, state, ADA), NOW)
    return state


@given(st.lists(COMMANDS, max_size=20))
def test_a_handles_versions_count_up_without_a_gap_or_a_repeat_even_across_deletes(commands):
    state, numbers = None, {"a": [], "b": []}
    for command in commands:
        try:
            events = rules.decide(command, state, ADA)
        except Refusal:
            continue
        state = rules.evolve(state, events, NOW)
        numbers[command.assistant_id] += [each.number for each in events if isinstance(each, rules.AssistantSaved)]
    assert all(found == list(range(1, len(found) + 1)) for found in numbers.values())


@given(st.text(), st.integers(2, 10**6))
def test_any_name_gives_a_handle_with_room_for_a_number(name, number):
    for handle in (rules.handle_from(name), f"{rules.handle_from(name)}-{number}"):
        assert TypeAdapter(rules.Handle).validate_python(handle) == handle


def test_a_handle_reads_like_its_name():
    assert rules.handle_from("  Zoë's Café: v2.1! ") == "zoes-cafe-v2.1"


def test_an_accounts_assistants_are_limited_in_all(monkeypatch):
    monkeypatch.setattr(rules, "MOST_IN_ALL", 2000)
    state = after(creating("a", instructions="x" * 1000), rules.ChangeAssistant("a", {"instructions": "y" * 1000}))
    with pytest.raises(Refusal, match="2,000 characters in all"):
        after(creating("b", instructions="x" * 1000), state=state)


def test_a_products_user_has_only_the_assistants_of_the_account_that_minted_their_token():
    shared = after(creating("a"), rules.SetAssistantReaders("a", [ADA.id, "group_1"])).all["a"]
    guest = Actor(kind="account", id=f"{ADA.id}-guest_1", group_ids=("group_1",))
    assert [rules.may_use(guest, owner, shared) for owner in (ADA.id, "acct_bob")] == [True, False]


def test_a_restriction_takes_back_the_readers_that_a_backup_restored():
    old = after(creating("a"), creating("b"), *(rules.SetAssistantReaders(id, ["x", "y"]) for id in "ab"))
    now = after(rules.SetAssistantReaders("a", ["y", "z"]), rules.DeleteAssistant("b"), state=old)
    restored = after(*AssistantRestriction.of(ADA.id, now).commands(old), state=old)
    assert [each.readers for each in restored.all.values()] == [("y",), ()]


@given(JSON, JSON, JSON)
def test_any_exported_model_gives_options_that_an_assistant_can_hold(params, meta, control):
    record = {"id": "x", "base_model_id": "y", "params": params, "meta": meta, "access_control": control}
    found = assistant_in(record)
    rules.AssistantOptions.model_validate(found.settings["options"])
    assert all(isinstance(id, str) for id in found.settings["tool_ids"])


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({"stop": ["\\n\\nUser:", "Zoë\\u0021", "C:\\dir\\"]}, {"stop": ["\n\nUser:", "Zoë!", "C:\\dir\\"]}),
        ({"logit_bias": "5432:150, 413:-100"}, {"logit_bias": {5432: 100, 413: -100}}),
        ({"logit_bias": "5432"}, {}),
        ({"top_k": 1, "custom_params": {"stop": '["a,b", "c"]', "top_k": "7"}}, {"top_k": 7, "stop": ["a,b", "c"]}),
        ({"custom_params": {"reasoning_effort": "low"}}, {"reasoning_effort": "low"}),
    ],
)
def test_parameters_mean_what_they_did_in_open_webui(params, options):
    found = assistant_in({"id": "x", "base_model_id": "y", "params": params, "meta": {}})
    assert (found.settings["options"], len(found.notes)) == (options, 0 if options else 1)


def test_tool_servers_and_features_get_the_ids_that_they_have_here():
    meta = {"toolIds": ["server:mcp:wiki", "server:crm"], "defaultFeatureIds": ["web_search", "code_interpreter"]}
    found = assistant_in({"id": "x", "base_model_id": "y", "params": {}, "meta": meta})
    assert found.settings["tool_ids"] == ["server:wiki", "server:crm", "web_search", "shell"]


def test_skills_and_a_terminal_are_reported_as_left_out():
    meta = {"skillIds": ["pdf"], "terminalId": "t1", "capabilities": {"vision": True}, "suggestion_prompts": None}
    found = assistant_in({"id": "x", "base_model_id": "y", "params": {}, "meta": meta, "access_grants": []})
    assert [note[0].split()[0] for note in found.notes] == ["Skills", "Terminals"]


def test_a_chat_is_no_assistant_and_a_plain_model_is_passed_over():
    assert assistant_in({"id": "x", "chat": {}, "meta": {}, "params": {}}) is None
    with pytest.raises(EmptyChat):
        assistant_in({"id": "llama3", "base_model_id": None, "params": {}, "meta": {}})
