"""One gateway's parts, wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from minutebook_audit.approvals.safeguards import NOTE_EVERY, SafeguardKeeper
from minutebook_events.errors import Refusal
from minutebook_gateway.core.accounts.passwords import Passwords
from minutebook_gateway.core.accounts.provisioning import Provisioning
from minutebook_gateway.core.accounts.sessions import Sessions
from minutebook_gateway.core.accounts.terminal_logins import TerminalLogins
from minutebook_gateway.core.accounts.users import Users
from minutebook_gateway.core.actor import GATEWAY
from minutebook_gateway.core.assistants.resolver import AssistantResolver
from minutebook_gateway.core.assistants.store import AssistantStore
from minutebook_gateway.core.attachments import Attachments
from minutebook_gateway.core.authenticator import Authenticator
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.chats.audited import AuditedChats
from minutebook_gateway.core.chats.library import ChatLibrary
from minutebook_gateway.core.chats.live import LiveReplies
from minutebook_gateway.core.chats.maker_looks import CredentialMakerLooks
from minutebook_gateway.core.collections.access import CollectionAccess
from minutebook_gateway.core.collections.collections import Collections
from minutebook_gateway.core.collections.files import KeptFiles
from minutebook_gateway.core.collections.search import FileSearch
from minutebook_gateway.core.file_reader import FileReader
from minutebook_gateway.core.model_chooser import ModelChooser
from minutebook_gateway.core.quotas.budgets import Budgets
from minutebook_gateway.core.quotas.enforcer import QuotaEnforcer
from minutebook_gateway.core.quotas.policy import check_allowed_models
from minutebook_gateway.core.recent_items import RecentItems
from minutebook_gateway.core.search_planner import SearchPlanner
from minutebook_gateway.core.security_events import SecurityRecorder
from minutebook_gateway.core.storage import StorageGuard
from minutebook_gateway.core.threads import ThreadMatcher
from minutebook_gateway.core.tool_servers import ToolServerAdmin
from minutebook_gateway.core.turns import TurnStarter
from minutebook_integrity.admin_keys import accepted_hashes
from minutebook_integrity.backup_erasure import LocalBackups
from minutebook_integrity.mirror_fallback import REVIEW_EVERY, MirrorFallback
from minutebook_integrity.stores import Stores
from minutebook_integrity.stream_upgrade import upgrade_at_start
from minutebook_log import Log
from minutebook_log.assistant_directory import AssistantDirectory
from minutebook_log.discovery.roster import new_presence
from minutebook_log.record.remote_history import serve_history
from minutebook_log.reload.participant import Apply
from minutebook_log.rpc.file_search import serve_file_search
from minutebook_runtime.concurrency import in_background, repeat
from minutebook_runtime.presence import Presence
from minutebook_settings import Models, Settings
from minutebook_settings.reloading import RELOADED
from minutebook_views.database import Database
from minutebook_views.queries import Views


class Gateway:
    def __init__(self, settings: Settings, log: Log, database: Database, secret: bytes) -> None:
        self.settings, self.log, self.secret = settings, log, secret
        self.views = Views(database)
        self.storage = StorageGuard(log, settings)
        self.security = SecurityRecorder(log, self.storage, secret)
        admin_hashes = accepted_hashes(settings.data, settings.admin_key)
        self.authenticator = Authenticator(log, self.views, self.storage, secret, admin_hashes, settings)
        self.groups = self.authenticator.groups
        passwords = Passwords(log, settings, secret)
        self.users = Users(self.authenticator.registry, passwords, self.storage, settings.accounts)
        self.sessions = Sessions(self.authenticator, passwords, settings)
        self.terminal_logins = TerminalLogins(log, self.authenticator, settings)
        self.provisioning = Provisioning(self.authenticator.registry, self.storage)
        self.live = LiveReplies(log)
        self.chats = ChatAccess(log, self.views, self.live)
        self.audited = AuditedChats(log, self.views, self.chats)
        self.quotas = QuotaEnforcer(
            log, self.chats, settings, self.authenticator.directory, self.groups.directory, secret
        )
        self.budgets = Budgets(self.authenticator, self.quotas, self.storage)
        assistants, access = AssistantDirectory(log), CollectionAccess(log, self.views, self.authenticator)
        resolver = AssistantResolver(assistants, self.authenticator.directory, self.quotas, access, settings.models)
        self.assistants = AssistantStore(log, assistants, resolver, self.storage, secret)
        reader = FileReader(log, self.chats, settings)
        self.attachments = Attachments(log, self.chats, self.storage, reader, settings.attachments)
        self.file_search = FileSearch(log, access, self.quotas, lambda: self.settings)
        self.files = KeptFiles(log, access, self.attachments, self.file_search, self.storage)
        self.collections = Collections(log, access, self.files, self.file_search, self.storage, secret)
        searches = SearchPlanner(self.chats, self.collections, self.files)
        self.models = ModelChooser(log, settings, self.quotas, resolver)
        self.turns = TurnStarter(
            log, self.chats, settings, self.storage, self.quotas, self.models, resolver, reader, searches
        )
        self.maker_looks = CredentialMakerLooks(log, self.authenticator.directory, settings.data)
        self.threads = ThreadMatcher(log, self.views, self.chats, settings.nats.replicas)
        self.library = ChatLibrary(log, self.views, self.chats, self.storage)
        self.tool_servers = ToolServerAdmin(log, settings, self.storage)
        self.recent_items = RecentItems()
        log.erasures.on(self.recent_items.clear)
        self.stopping, self._presence = asyncio.Event(), new_presence("gateway")

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Gateway"]:
        async with Database.open(settings.postgres.url) as database, Log.open(settings.nats) as log:
            await upgrade_at_start(stores := Stores(log, database, settings))
            await log.prepare(update=True)
            await log.publish_models(settings.models)
            fallback = await MirrorFallback.install(stores)
            system = await log.keys.system()
            gateway = cls(settings, log, database, system.secret)
            with suppress(Refusal):  # On a damaged log, reads are still served.
                await gateway.authenticator.make_first_admin()
            keeper = SafeguardKeeper(log, settings, GATEWAY)
            with suppress(Refusal):  # A log that takes no writes allows no erasure and no look either.
                await keeper.note()
            await gateway.storage.measure()
            await gateway.security.note_config(settings)
            async with (
                serve_history(log.bus, log.history),
                log.roster.announcing(gateway._describe),
                gateway.maker_looks.running(),
                gateway.security.running(),
                gateway.authenticator.key_uses.saving(),
                in_background(
                    repeat(gateway.authenticator.follow, 0.5),
                    repeat(gateway.assistants.directory.follow, 0.5),
                    repeat(gateway.quotas.follow, 0.1),
                    repeat(gateway.quotas.warner.record_those_due, 5, gateway.quotas.warner.noticed),
                    repeat(gateway.authenticator.activity.share, gateway.authenticator.activity.share_every),
                    repeat(gateway.storage.measure, 1),
                    repeat(keeper.note, NOTE_EVERY),
                    repeat(fallback.review, REVIEW_EVERY),
                    repeat(gateway.library.refile_orphaned_chats, 3),
                    repeat(LocalBackups(stores).sweep, 2),
                    repeat(gateway.file_search.vectors.fill, 60, gateway.file_search.vectors.missed),
                    log.spare_chats.keep_up(),
                    gateway.recent_items.keep_aging(),
                    database.listen(),
                ),
            ):
                # Otherwise a revoked key would work until its revocation had been read.
                await gateway.authenticator.catch_up()
                with suppress(Refusal):
                    await gateway.assistants.directory.catch_up()
                async with serve_file_search(log.bus, gateway.file_search.search):
                    yield gateway

    @asynccontextmanager
    async def prepare_reload(self, settings: Settings, _: Models) -> AsyncIterator[Apply]:
        async def apply() -> None:
            await self.log.publish_models(settings.models)
            self.settings = settings
            self.quotas.reconfigure(settings)
            self.models.reconfigure(settings)
            self.turns.reconfigure(settings)
            await self.security.note_config(settings, RELOADED)

        check_allowed_models(settings)
        yield apply

    def _describe(self) -> Presence:
        return self._presence.model_copy(update={"state": "draining" if self.stopping.is_set() else "ready"})

    def is_ready(self, model: str) -> bool:
        return bool(self.log.roster.workers(model))
