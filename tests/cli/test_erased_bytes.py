import asyncio
from secrets import token_hex

from minutebook_log import Log
from minutebook_settings import load


def test_no_file_beside_postgres_keeps_an_erased_chats_text_title_or_key(shared):
    word = f"quince{token_hex(4)}"
    _, chat_id = shared.ask(f"{word} " * 20_000)  # Large enough for the object store.
    assert shared.call("PATCH", f"/minutebook/chats/{chat_id}", title=word).is_success
    assert shared.call("GET", f"/minutebook/chats?search={word}").json()["data"]

    async def read_key():
        async with Log.open(load(data=shared.data).nats) as log:
            return (await log.keys.get(f"chat.{chat_id}")).secret

    def holders(sought):
        files = (path for path in shared.data.rglob("*") if not path.is_relative_to(shared.data / "postgres"))
        return [path for path in files if path.is_file() and sought in path.read_bytes()]

    assert holders(key := asyncio.run(read_key()))
    assert shared.call("POST", "/minutebook/erasures", chat=chat_id).is_success

    assert (holders(key), holders(word.encode())) == ([], [])
    assert word not in shared.supervisor.output
