import json
import shutil


def test_erasures_are_applied_to_a_restored_stack_that_has_never_run(shared, stack):
    _, chat_id = shared.ask()
    backup = shutil.move(shared.call("POST", "/minutebook/backups").json()["path"], stack.folder)
    assert shared.call("POST", "/minutebook/erasures", chat=chat_id).is_success
    (erasures := stack.folder / "erasures.jsonl").write_bytes(shared.call("GET", "/minutebook/erasures").content)

    stack.output_of("restore", backup)
    applied = json.loads(stack.output_of("erasures", "apply", erasures, "--yes", "--json"))

    assert (applied["listed"], applied["chats"]) == (1, 1)
    assert stack.processes() == set()
