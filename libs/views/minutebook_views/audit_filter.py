"""Selects chats of any owner, as a SQL condition on `chat_facts f`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from minutebook_views.group_filter import Confinement, in_any_group, past_every_cutoff
from minutebook_views.parameters import SqlParameters
from minutebook_views.partitions import AgeRange
from minutebook_views.search_index import holds_word, without_nul
from minutebook_views.tables import index_key

_IN_THE_SESSION = "f.sequence in (select first_sequence from chats where session_key = {})"
_NOT_RETRACTED = """
    and not exists (
        select from retractions r join chat_facts of_r using (chat_id)
        where of_r.sequence = u.first_sequence and r.reply_id = u.{}
    )
"""
# Erasing a chat erases its reruns, so a change to one of those counts as a change to it.
_UNTOUCHED = """
    f.changed_at < {0} and f.chat_id not in (
        with recursive rerun as (
            select origin_id from chat_facts
            where origin_id is not null and origin_kind = 'rerun' and not erased and changed_at >= {0}
            union select c.origin_id from chat_facts c join rerun on c.chat_id = rerun.origin_id
            where c.origin_id is not null and c.origin_kind = 'rerun'
        ) select origin_id from rerun
    )
"""


@dataclass(frozen=True)
class ExpiryRule:
    """Matches chats last changed before `before`: all of them, only the hidden ones, or only one door's.

    It leaves out the chats of `unless_in_groups`. With `group_cutoffs`, it matches only those groups' chats.
    """

    before: datetime
    only_hidden: bool = False
    door: str | None = None
    unless_in_groups: tuple[str, ...] = ()
    group_cutoffs: Mapping[str, datetime] | None = None


@dataclass(frozen=True)
class AuditFilter:
    """`namesakes` are accounts that have the person's name, and whose chats count as the person's.

    `person_id` is the pseudonym of the name as it was typed, which is all that an erased chat keeps. Any other chat has
    `caseless_person_id` too, however the name was capitalised there. For most names the two are the same.

    With an `owner`, `words` are not sought in what that owner may not read.
    """

    chat_ids: tuple[str, ...] | None = None
    owner: str | None = None
    account_id: str | None = None
    person_id: str | None = None
    caseless_person_id: str | None = None
    namesakes: tuple[str, ...] = ()
    session: str | None = None
    model: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    words: tuple[str, ...] = ()
    only_shown_text: bool = False
    erased: bool | None = None
    of_erased_accounts: bool = False
    reruns_of_erased: bool = False
    without_reruns: bool = False
    expiries: tuple[ExpiryRule, ...] | None = None
    untouched_since: datetime | None = None
    within: Confinement | None = None

    @property
    def person_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.person_id, self.caseless_person_id))))

    def condition(self, given: SqlParameters, among: AgeRange | None = None) -> str:
        """With `among`, it matches only the chats of those ages, and reads only their texts."""
        simple = {
            "f.chat_id = any({})": self.chat_ids,
            "f.owner = {}": self.owner,
            "f.account_id = {}": self.account_id,
            "f.changed_at >= {}": self.since,
            "f.created_at <= {}": self.until,
            "f.erased = {}": self.erased,
            "f.chat_id in (select chat_id from completions where model = {})": self.model and without_nul(self.model),
            _IN_THE_SESSION: self.session and index_key(self.session),
        }
        terms = [term.format(given(value)) for term, value in simple.items() if value is not None]
        for word in self.words:
            texts = f"({self.texts_with(word, given)}) t where {among.holds('first_sequence') if among else 'true'}"
            terms.append(f"f.sequence in (select first_sequence from {texts})")
        if among:
            terms.append(among.holds("f.sequence"))
        if self.person_id:
            terms.append(self._person(given))
        if self.within:
            terms.append(self.within.condition(given))
        if self.of_erased_accounts:
            terms.append("f.account_id in (select substr(subject, 9) from tombstones where subject like 'account.%')")
        if self.reruns_of_erased:
            terms.append("f.origin_kind = 'rerun' and f.origin_id in (select chat_id from chat_facts where erased)")
        if self.without_reruns:
            terms.append("f.origin_kind is distinct from 'rerun'")
        if self.untouched_since:
            terms.append(_UNTOUCHED.format(given(self.untouched_since)))
        if self.expiries is not None:
            terms.append(f"({' or '.join(_expired(expiry, given) for expiry in self.expiries) or 'false'})")
            terms.append("not exists (select from active_replies a where a.chat_id = f.chat_id and a.jobs <> '[]')")
        return " and ".join(terms) or "true"

    def texts_with(self, word: str, given: SqlParameters) -> str:
        """A query for each `text` that holds the word, with its chat's `first_sequence`."""
        shown = f"select first_sequence, text from messages where {holds_word('messages', word, given)}"
        if self.only_shown_text:
            return shown
        held = "select first_sequence, unshown from messages u where "
        held += holds_word("messages", word, given, unshown=True)
        other = f"select first_sequence, text from unshown_texts u where {holds_word('unshown_texts', word, given)}"
        if self.owner:
            held += _NOT_RETRACTED.format("id")
            other += " and not auditors_only" + _NOT_RETRACTED.format("message_id")
        return f"{shown} union all {held} union all {other}"

    def _person(self, given: SqlParameters) -> str:
        chats = f"select chat_id from chat_people where person_id = any({given(self.person_ids)})"
        if self.namesakes:
            chats += f" union select chat_id from chat_facts where account_id = any({given(self.namesakes)})"
        return f"f.chat_id in ({chats})"


def _expired(expiry: ExpiryRule, given: SqlParameters) -> str:
    term = f"f.changed_at < {given(expiry.before)}" + " and f.hidden" * expiry.only_hidden
    if expiry.unless_in_groups:
        term += f" and not {in_any_group(expiry.unless_in_groups, given)}"
    if expiry.group_cutoffs:
        term += f" and {past_every_cutoff(expiry.group_cutoffs, given)}"
    return f"{term} and f.door = {given(without_nul(expiry.door))}" if expiry.door else term
