import json
import shutil
from pathlib import Path

from minutebook_integrity.admin_keys import accepted_hashes, files_that_accept, new_admin_key
from minutebook_integrity.restore import restore_files


def test_a_restored_stack_takes_erasures_before_it_has_run_and_then_the_old_admin_key(shared, stack, upstream):
    _, chat_id = shared.ask()
    backup = shutil.move(shared.call("POST", "/minutebook/backups").json()["path"], stack.folder)
    assert shared.call("POST", "/minutebook/erasures", chat=chat_id).is_success
    (erasures := stack.folder / "erasures.jsonl").write_bytes(shared.call("GET", "/minutebook/erasures").content)

    stack.output_of("restore", backup)
    applied = json.loads(stack.output_of("erasures", "apply", erasures, "--yes", "--json"))

    # The list also has what other tests erased, which the backup no longer holds.
    assert (applied["listed"], applied["chats"]) == (len(erasures.read_text().splitlines()), 1)
    assert stack.processes() == set()

    old, new = (each.data.joinpath("admin.key").read_text().strip() for each in (shared, stack))
    assert old.encode() not in Path(backup).read_bytes()
    stack.up("--upstream", upstream.url)
    assert [stack.call("GET", "/minutebook/me", key=key).json()["role"] for key in (old, new)] == ["admin"] * 2
    token = stack.call("POST", "/minutebook/tokens", key=old, user="someone").json()["token"]
    assert stack.call("POST", "/chatkit", key=token, type="threads.list", params={}).is_success


def test_earlier_admin_keys_pass_through_backups_and_end_when_the_key_is_replaced(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    [oldest] = accepted_hashes(tmp_path, "the key of the first stack")
    restore_files(files_that_accept(first, [oldest]))
    restore_files(files_that_accept(second, accepted_hashes(first, None)))

    assert accepted_hashes(second, None)[1:] == [accepted_hashes(first, None)[0], oldest]
    assert oldest not in accepted_hashes(second, "a key that the operator sets")
    (second / "admin.key").write_text(new_admin_key())
    assert len(accepted_hashes(second, None)) == 1
