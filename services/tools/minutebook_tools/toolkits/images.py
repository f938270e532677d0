"""Image generation, through an OpenAI-compatible images server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from minutebook_events.base import JsonObject
from minutebook_events.tool_progress import PartShown, ToolProgressed
from minutebook_runtime.secret_redactor import SecretRedactor
from minutebook_settings.toolkits import ImagesSettings
from minutebook_tools.base import RunningCall, ServerTool, ToolError, Toolkit, ToolOutput
from minutebook_tools.toolkits import http_client, image_data
from minutebook_tools.toolkits.common import built_in_toolkit, string_parameter, text_output
from minutebook_tools.toolkits.secrets import bearer, env_header, env_headers

_CHOICES = ("size", "quality", "background", "output_format", "output_compression")
_MOST_PREVIEWS = 3


@asynccontextmanager
async def open_images(settings: ImagesSettings) -> AsyncIterator[Toolkit]:
    key = env_header(settings.api_key_env, "image_generation.api_key_env")
    secret = env_headers(settings.headers_env, "image_generation")
    async with http_client.new_client(bearer(key) | settings.headers | secret) as client:
        generator, prompt = (
            _ImageGenerator(settings, client, SecretRedactor([key, *secret.values()])),
            string_parameter("prompt", "The image, in detail."),
        )
        use = "Makes an image from a description, and shows it to the user."
        tool = ServerTool("image_generation", use, prompt, generator.run, timeout=settings.timeout)
        yield built_in_toolkit(tool, "Image generation", needs_approval=settings.needs_approval)


class _ImageGenerator:
    def __init__(self, settings: ImagesSettings, client: httpx2.AsyncClient, secrets: SecretRedactor) -> None:
        self._settings, self._client, self._secrets = settings, client, secrets
        self._url = http_client.join_url(settings.url or "", "images/generations")

    async def run(self, arguments: JsonObject, running: RunningCall) -> ToolOutput:
        running.emit(ToolProgressed(text="Making the image", icon="images"))
        body = self._request(arguments["prompt"], running.settings)
        async with http_client.open_response(self._client, "POST", self._url, json=body) as response:
            if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
                made = await self._streamed(response, body.get("partial_images", 0), running)
            else:
                made = await self._whole(response)
        data = await self._bytes(made)
        running.emit(PartShown(part=await image_data.store_image(data, running)))
        revised = self._secrets.redact(str(made.get("revised_prompt") or arguments["prompt"]))
        result_text = "The image was made, and the user can see it."
        return text_output(result_text, revised_prompt=revised, output_format=image_data.format_of(data))

    def _request(self, prompt: str, chosen: JsonObject) -> JsonObject:
        previews = self._settings.partial_images and chosen.get("partial_images", self._settings.partial_images)
        return {
            **self._settings.extra_body,
            **{name: chosen[name] for name in _CHOICES if name in chosen},
            **({"model": self._settings.model} if self._settings.model else {}),
            **({"stream": True, "partial_images": previews} if previews else {}),
            "prompt": prompt,
            "n": 1,
        }

    async def _streamed(self, response: httpx2.Response, due: int, running: RunningCall) -> JsonObject:
        shown = 0
        async for frame in httpx2.EventSource(response, max_event_size=http_client.MAX_BYTES):
            event = http_client.json_in(frame.data) if frame.data not in ("", "[DONE]") else {}
            kind = str(event.get("type", frame.event))
            if event.get("error") or kind == "error":
                raise ToolError(f"The images server failed. {self._error_message(event)}".strip())
            if kind.endswith(".completed"):
                return event
            if kind.endswith(".partial_image") and shown < _MOST_PREVIEWS:
                image = await image_data.store_image(await self._bytes(event), running)
                running.emit(PartShown(part=image, done=False, preview=(shown, max(due, shown + 1))))
                shown += 1
        raise ToolError("The images server stopped before the image was finished.")

    async def _whole(self, response: httpx2.Response) -> JsonObject:
        body = await http_client.body_of(response)
        if not response.is_success:
            reason = self._error_message(http_client.json_in(body)) if body.lstrip().startswith(b"{") else ""
            raise ToolError(f"The images server answered {response.status_code}. {reason}".strip())
        match http_client.json_in(body):
            case {"data": [dict() as made, *_]}:
                return made
        raise ToolError("The images server sent no image.")

    async def _bytes(self, made: JsonObject) -> bytes:
        link = str(made.get("url") or "")
        if made.get("b64_json") or link.startswith("data:"):
            return image_data.decode_base64(str(made.get("b64_json") or link))
        if not link or not http_client.is_same_server(url := self._url.join(link), self._url):
            raise ToolError("The images server sent no image, or a link to another address, which is not followed.")
        async with http_client.open_response(self._client, "GET", url) as response:
            return await http_client.body_of(response)

    def _error_message(self, answer: JsonObject) -> str:
        error = answer.get("error", answer)
        if isinstance(error, dict) and "key" in str(error.get("code")):
            return "It rejected the key."  # The server's error message would quote a part of it.
        return self._secrets.redact(str(error.get("message", "") if isinstance(error, dict) else error))[:500]
