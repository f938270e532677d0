"""Where a request goes. Bedrock and Vertex take the model in the path, and the version in the body."""

import re
from urllib.parse import quote

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.options import Options
from minutebook_formats.upstream.base import UpstreamRequest
from minutebook_formats.upstream.target import Target

VERTEX_MODELS = "/publishers/anthropic/models"

_VERSION, _BEDROCK_VERSION, _VERTEX_VERSION = "2023-06-01", "bedrock-2023-05-31", "vertex-2023-10-16"


def version_for(target: Target, options: Options) -> str:
    """The client's own, except on a cloud that has versions of its own. Later ones only take fields away."""
    asked = options.api_extras.headers.get("anthropic-version", "") if options.api_extras else ""
    is_usable = target.row.envelope == "plain" and re.fullmatch(r"\d{4}-\d\d-\d\d", asked, re.ASCII)
    return max(asked, _VERSION) if is_usable else _VERSION


def message_request(target: Target, version: str, body: JsonObject, betas: list[str]) -> UpstreamRequest:
    model = quote(target.model, safe=":@")
    if target.envelope == "bedrock":
        action = "invoke-with-response-stream" if body["stream"] else "invoke"
        return UpstreamRequest(f"/model/{model}/{action}", _for_bedrock(body, betas))
    if target.envelope == "vertex":
        action = "streamRawPredict" if body["stream"] else "rawPredict"
        body = {"anthropic_version": _VERTEX_VERSION} | {name: body[name] for name in body if name != "model"}
        return UpstreamRequest(f"{VERTEX_MODELS}/{model}:{action}", body, _beta_header(betas))
    return UpstreamRequest("/messages", body, {"anthropic-version": version} | _beta_header(betas))


def _for_bedrock(body: JsonObject, betas: list[str]) -> JsonObject:
    rest = {name: value for name, value in body.items() if name not in ("model", "stream")}
    all_betas = list(dict.fromkeys([*body.get("anthropic_beta", ()), *betas]))
    return {"anthropic_version": _BEDROCK_VERSION} | rest | without_nulls(anthropic_beta=all_betas or None)


def _beta_header(betas: list[str]) -> dict[str, str]:
    return {"anthropic-beta": ",".join(betas)} if betas else {}
