"""A selection that takes longer than one query may. Here each text is slow to read, in place of there being many."""

from minutebook_audit import queries, range_walk
from minutebook_audit.queries import AuditQueries
from minutebook_views import audit_filter
from minutebook_views.audit_filter import AuditFilter
from minutebook_views.database import Database
from minutebook_views.queries import Views
from tests.audit.support import say, unique


def on_queries(audit_stack, action):
    async def run(log):
        async with Database.open(audit_stack.deployment.servers.postgres_url) as database:
            return await action(AuditQueries(log, Views(database)))

    return audit_stack.on_log(run)


def test_a_selection_that_is_too_slow_for_one_query_is_read_in_ranges(audit_stack, monkeypatch):
    word, users = unique(), [audit_stack.user(), audit_stack.user()]
    ids = [say(user, f"{word} {unique()}") for user in users for _ in range(2)]
    chats, holds_word, fetch, too_slow = AuditFilter(words=(word,)), audit_filter.holds_word, range_walk._fetch, []

    def slowly(*arguments, **options):
        return f"case when {holds_word(*arguments, **options)} then pg_sleep(0.02)::text = '' end"

    async def noting_failures(*arguments):
        too_slow.append(True)
        answer = await fetch(*arguments)
        too_slow.pop()
        return answer

    async def pages(asked):
        return [facts.chat_id async for page in asked.pages(chats) for facts in page]

    def in_ranges(action):
        too_slow.clear()
        answer = on_queries(audit_stack, action)
        assert too_slow
        return answer

    monkeypatch.setattr(audit_filter, "holds_word", slowly)
    monkeypatch.setattr(range_walk, "_fetch", noting_failures)
    monkeypatch.setattr(range_walk, "_SECONDS_PER_RANGE", 0.05)
    monkeypatch.setattr(queries, "PAGE", 3)

    assert in_ranges(lambda asked: asked.count(chats)) == 4
    assert in_ranges(lambda asked: asked.extent(chats, with_reruns=True)).chats == 4
    assert sorted(in_ranges(lambda asked: asked.owners(chats))) == sorted(user.account_id for user in users)
    assert in_ranges(pages) == ids
    newest = in_ranges(lambda asked: asked.newest(chats, before=None, limit=3))
    assert [facts.chat_id for facts in newest] == ids[:0:-1]
