"""Which configured model a request asks for, and whether its caller may use it."""

from minutebook_events.embed_and_rerank import wrong_task
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.assistants.resolver import AssistantResolver
from minutebook_gateway.core.quotas.enforcer import QuotaEnforcer
from minutebook_gateway.core.routing import ModelRouter
from minutebook_log import Log
from minutebook_settings import Settings, find_model
from minutebook_settings.fallbacks import fallbacks_of
from minutebook_settings.models import Task


class ModelChooser:
    def __init__(self, log: Log, settings: Settings, quotas: QuotaEnforcer, assistants: AssistantResolver) -> None:
        self._log, self._settings, self._quotas, self._assistants = log, settings, quotas, assistants
        self.router = ModelRouter(log, settings)

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._assistants.models = settings, settings.models
        self.router.reconfigure(settings)

    def chosen(self, actor: Actor, asked: str | None, task: Task | None = "chat", person: str | None = None) -> str:
        """Returns the configured name of a model for that task, or for any task if it is None.

        It is one that the caller may use, and is their first if none was asked for. An assistant stands for its model.
        """
        asked = self._assistants.model_behind(actor, asked, person)
        models, asked = self._settings.models, asked or self._quotas.default_model(actor, person, task or "chat")
        if (name := find_model(models, asked, task or "chat")) is None:
            served = ", ".join(self._quotas.models_for(actor, person, task)[:20]) or "none for you"
            message = f"There is no model {(asked or '')[:100]!r}. This server has: {served}."
            if not any(task in (None, model.task) for model in models.values()):
                message = f'This server has no model with task = "{task}".'
            raise Refusal("model_not_found", message, param="model")
        self._quotas.check_model(actor, name, person)
        if task not in (None, models[name].task):
            raise wrong_task(name, models[name].task)
        return name

    def listed_name(self, actor: Actor, asked: str | None, person: str | None) -> str:
        """Like `chosen`, but an assistant keeps its own name."""
        model, assistant = self.chosen(actor, asked, person=person), self._assistants.find(actor, asked)
        return assistant.model_name if assistant else model

    def with_fallbacks(self, actor: Actor, asked: str | None, person: str | None, task: Task = "chat") -> list[str]:
        """The model that a request asks for, and then those of its fallbacks that the caller may use."""
        model = self.chosen(actor, asked, task, person)
        if not self._settings.models[model].fallbacks:
            return [model]
        allowed = self._quotas.models_for(actor, person)
        return [model, *(name for name in fallbacks_of(self._settings.models, model) if name in allowed)]

    async def first_served(self, actor: Actor, asked: str | None, person: str | None) -> str:
        """The first of `with_fallbacks` that has a worker."""
        return await self.router.first_served(self.with_fallbacks(actor, asked, person))

    def context_length(self, model: str) -> int | None:
        """Returns the model's context length as a worker reports it, or else as configured."""
        lengths = (worker.context_length for worker in self._log.roster.workers(model))
        return min(filter(None, lengths), default=self._settings.models[model].context_length)

    def reports_cached_tokens(self, model: str) -> bool:
        return model not in self._settings.models or self._settings.models[model].report_cached_tokens
