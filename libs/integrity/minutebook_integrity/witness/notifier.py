"""Shows the newest seal to the witnesses. One that is away gets a later seal, which covers all before it."""

from minutebook_events.errors import Refusal
from minutebook_integrity.seal import Seal, newest_seal
from minutebook_integrity.signing import SigningKeyFile
from minutebook_integrity.stores import Stores
from minutebook_integrity.witness.archived_seals import copy_seal
from minutebook_integrity.witness.authority import Stamp
from minutebook_integrity.witness.stamps import Stamper
from minutebook_log.archive.state import ArchiveState
from minutebook_log.nats.stored_state import StoredState


class WitnessState(StoredState):
    subject = "witnesses"

    of_the_authority: str | None = None
    of_the_archive: str | None = None

    @property
    def problems(self) -> list[str]:
        return [each for each in (self.of_the_authority, self.of_the_archive) if each]


class WitnessNotifier:
    def __init__(self, stores: Stores) -> None:
        self._stores, self._stamper = stores, Stamper(stores)
        self._uncopied: Stamp | None = None
        self._copied: Seal | None = None

    async def notify(self) -> WitnessState:
        """Returns what went wrong, which is also stored for `doctor`."""
        stores, problems = self._stores, dict[str, str]()
        seal = (await newest_seal(stores.bus)).seal
        if seal is None or not seal.is_signed_by(SigningKeyFile(stores.settings).trusted):
            return WitnessState()
        for name, step in (("of_the_authority", self._stamp), ("of_the_archive", self._copy)):
            try:
                await step(seal)
            except Refusal as refusal:
                problems[name] = str(refusal)
        await (state := WitnessState(**problems)).store(stores.bus)
        return state

    async def _stamp(self, seal: Seal) -> None:
        if self._stores.settings.seals.timestamp_url and await self._stamper.is_due(seal):
            self._uncopied = await self._stamper.stamp(seal)

    async def _copy(self, seal: Seal) -> None:
        if not (archived := self._stores.archived).is_known or (seal == self._copied and not self._uncopied):
            return
        state = await ArchiveState.read(self._stores.bus)
        if state.location and not state.problem:  # Otherwise the folder may be an empty mount point.
            if stamp := self._uncopied:
                await copy_seal(archived.archive.store, stamp.seal, stamp.response)
            await copy_seal(archived.archive.store, seal, None)
            self._uncopied, self._copied = None, seal
