"""Runs a check: every guardrail of its stage at once, until one trips. One that fails has tripped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import regex

from minutebook_events.agenda import Stage
from minutebook_events.chat import checking
from minutebook_events.chat.state import Chat
from minutebook_events.json_text import whole_characters
from minutebook_log.files import Files
from minutebook_log.jobs import Job
from minutebook_log.service import stop, without_content
from minutebook_settings import ConfigError, Settings, find_model
from minutebook_settings.tools import GuardrailSettings
from minutebook_tools.asides import Asides
from minutebook_tools.attached import attached_texts
from minutebook_tools.marks import Function
from minutebook_tools.plugins import Plugins

logger = logging.getLogger(__name__)

_LONGEST_REASON = 2000


@dataclass(frozen=True)
class Submission:
    """What is being checked, and the model of its reply."""

    job: Job
    text: str
    model: str


Judge: TypeAlias = Callable[[Submission], Awaitable[str | None]]
"""Gives the reason, if it trips."""


class Guardrails:
    def __init__(self, settings: Settings, plugins: Plugins, asides: Asides, files: Files) -> None:
        self._settings, self._plugins, self._asides, self._files = settings, plugins, asides, files
        self._judges = {name: self._judge(name, terms) for name, terms in settings.guardrails.items()}

    async def check(self, job: Job, chat: Chat, stage: Stage) -> tuple[str, str] | None:
        """The name of a guardrail that tripped, and its reason."""
        reply = chat.reply(job.reply_id)
        texts = [checking.text_to_check(chat, job.reply_id, stage)]
        if stage == "input":
            texts += await attached_texts(self._files, chat.id, checking.input_to_check(chat, job.reply_id))
        submitted = Submission(job, "\n".join(filter(None, texts)), reply.model)
        tasks = [asyncio.create_task(self._verdict(name, submitted)) for name in reply.agenda.guardrails(stage)]
        try:
            for verdict in asyncio.as_completed(tasks):
                if tripped := await verdict:
                    return tripped
            return None
        finally:
            await stop(*tasks)

    async def _verdict(self, name: str, submitted: Submission) -> tuple[str, str] | None:
        if name not in self._judges:
            return name, "The tools service has no such guardrail in its config."
        try:
            async with asyncio.timeout(self._settings.guardrails[name].timeout):
                reason = await self._judges[name](submitted)
        except TimeoutError:
            reason = "It gave no verdict in time."
        except Exception as error:
            logger.warning("The guardrail %s failed with %s", name, without_content(error))
            reason = f"It failed with {type(error).__name__}."
        return (name, whole_characters(reason[:_LONGEST_REASON])) if reason else None

    def _judge(self, name: str, terms: GuardrailSettings) -> Judge:
        if terms.pattern:
            try:
                return partial(_search, regex.compile(terms.pattern), terms.timeout)
            except regex.error as error:
                raise ConfigError(f"guardrails.{name}.pattern is not a regular expression: {error}.") from None
        if terms.question:
            if terms.model and self._settings.models and not find_model(self._settings.models, terms.model):
                raise ConfigError(f"guardrails.{name}.model: there is no model {terms.model!r}.")
            return partial(self._ask, terms.question, terms.model)
        if terms.plugin not in self._plugins.guardrails:
            raise ConfigError(f"guardrails.{name}.plugin: no plug-in has a @guardrail function {terms.plugin!r}.")
        return partial(self._call, self._plugins.guardrails[terms.plugin])

    async def _call(self, function: Function, submitted: Submission) -> str | None:
        verdict = await self._plugins.runner.call(function, submitted.text)
        return None if not verdict else verdict if isinstance(verdict, str) else "The plug-in tripped."

    async def _ask(self, question: str, model: str | None, submitted: Submission) -> str | None:
        asked = checking.question_about(submitted.text, question)
        async with aclosing(
            self._asides.ask(submitted.job, model or submitted.model, asked, checking.YES_OR_NO)
        ) as pieces:
            return checking.reason_in("".join([piece async for piece in pieces]))


async def _search(pattern: "regex.Pattern[str]", timeout: float, submitted: Submission) -> str | None:
    found = await asyncio.to_thread(pattern.search, submitted.text, timeout=timeout, concurrent=True)
    return f"The pattern matched {found[0]!r}." if found else None
