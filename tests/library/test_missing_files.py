from minutebook_events.chat.client_merge import MergeMessages
from minutebook_events.folders import Folders
from minutebook_events.foreign_exports.conversation import MISSING_FILES
from minutebook_gateway.protocols.openwebui.export_record import checked_commands


def test_a_message_names_its_missing_files_even_when_no_part_can_be_kept():
    message = {"id": "m", "role": "user", "content": "See this.", "files": [{"type": "file", "name": "plan.pdf"}]}
    record = {"chat": {"history": {"messages": {"m": message}, "currentId": "m"}}}
    commands = checked_commands(record, "chat_1", Folders(), lambda file: None, [])
    [copy] = next(each for each in commands if isinstance(each, MergeMessages)).copies
    assert copy.extras[MISSING_FILES] == ["plan.pdf"]
