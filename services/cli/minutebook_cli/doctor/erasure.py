"""Whether erased text and keys can leave Postgres's files, and what its operator must set if not."""

from collections.abc import Iterator

from asyncpg import Record

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_events.errors import Refusal
from minutebook_views.database import Database

_LATE = 60
_ABOUT = """
    select quote_ident(current_user) as role,
        has_function_privilege('pg_switch_wal()', 'execute') as may_switch,
        has_function_privilege('pg_ls_waldir()', 'execute') as may_list,
        current_setting('is_superuser')::bool or coalesce(pg_has_role(to_regrole('pg_checkpoint'), 'usage'), false)
            as may_checkpoint,
        current_setting('wal_recycle')::bool as recycles,
        current_setting('wal_keep_size') <> '0' as keeps_wal,
        current_setting('archive_mode') <> 'off' as archives,
        exists (select from pg_replication_slots) or exists (select from pg_stat_replication) as replicates,
        current_setting('log_error_verbosity') <> 'terse' as logs_failed_rows,
        current_setting('log_parameter_max_length_on_error') <> '0' as logs_failed_values,
        current_setting('log_parameter_max_length') <> '0' and (
            current_setting('log_statement') in ('mod', 'all') or current_setting('log_min_duration_statement') <> '-1'
            or current_setting('log_min_duration_sample') <> '-1'
            or current_setting('log_transaction_sample_rate') <> '0'
        ) as logs_values,
        to_regclass('owed_purges') is not null as has_views
"""
_OWED = "select count(*), extract(epoch from now() - min(since)) from owed_purges"


async def check_erasure(database: Database) -> list[Finding]:
    try:
        async with database.asyncpg_connection() as connection:
            (about,) = await connection.fetch(_ABOUT)
            owed, seconds = (await connection.fetch(_OWED))[0] if about["has_views"] else (0, 0)
    except Refusal as refusal:
        return [fault("erasure", str(refusal), "Read Postgres's log, and run this again once it answers.")]
    findings = []
    if owed and seconds > _LATE:
        detail = f"What was erased {seconds:,.0f} s ago may still be in Postgres's files."
        advice = "Start a projector, or read its log. A long transaction, such as pg_dump's, holds it up."
        findings.append(warning("erasure", detail, advice))
    findings += (warning("erasure", detail, advice) for detail, advice in _obstacles(about))
    return findings or [ok("erasure", "Erased text and keys leave Postgres's tables and WAL.")]


def _obstacles(about: Record) -> Iterator[tuple[str, str]]:
    role = about["role"]
    grants = {
        f"GRANT EXECUTE ON FUNCTION pg_switch_wal TO {role};": about["may_switch"],
        f"GRANT EXECUTE ON FUNCTION pg_ls_waldir TO {role};": about["may_list"],
        f"GRANT pg_checkpoint TO {role};": about["may_checkpoint"],
    }
    if lacking := [grant for grant, is_given in grants.items() if not is_given]:
        yield "Our user may not retire the WAL, which keeps erased text.", f"As a superuser, run: {' '.join(lacking)}"
    if about["recycles"]:
        yield "Postgres reuses its WAL files, with erased text still in them.", "Set wal_recycle = off."
    if about["keeps_wal"]:
        yield "Postgres keeps old WAL, with erased text.", "Set wal_keep_size = 0."
    if about["archives"]:
        yield "archive_mode is on, so the WAL's archive keeps erased text.", "Expire that archive, and base backups."
    if about["replicates"]:
        advice = "Set wal_recycle = off on each replica, and drop the replication slots that nothing reads."
        yield "Replicas and replication slots keep WAL, with erased text.", advice
    settings = {
        "log_error_verbosity = terse": about["logs_failed_rows"],
        "log_parameter_max_length_on_error = 0": about["logs_failed_values"],
        "log_parameter_max_length = 0": about["logs_values"],
    }
    if wanted := [setting for setting, is_wanted in settings.items() if is_wanted]:
        yield "Postgres's own log can quote chats, where no erasure reaches.", f"Set {', '.join(wanted)}."
