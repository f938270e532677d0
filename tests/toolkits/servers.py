"""Scripted search, images and OpenAPI servers, on one port."""

import asyncio
import base64
import json
from dataclasses import dataclass

from aiohttp import web

from tests.support.loopback import LoopbackServer

KEY = "tool-secret-0123456789"
PAGES = [
    {"url": "https://example.org/tea", "title": "<strong>Tea</strong> &amp; cake", "content": "Steep it."},
    {"url": "javascript:void(0)", "title": "No page"},
    {"url": "https://example.org/tea", "title": "Again"},
    {"url": "https://docs.example.com/pots", "title": "Pots", "content": None},
]
_PET = {"$ref": "#/components/schemas/Pet"}
SPEC = {
    "openapi": "3.0.3",
    "servers": [{"url": "/elsewhere"}],
    "paths": {
        "/pets/{id}": {
            "parameters": [{"$ref": "#/components/parameters/Id"}],
            "put": {
                "operationId": "save_pet",
                "parameters": [{"name": "tag", "in": "query", "schema": {"type": "array"}}],
                "requestBody": {"required": True, "content": {"application/json": {"schema": _PET}}},
            },
        },
        "/moved": {"get": {"operationId": "moved", "parameters": [{"name": "to", "in": "query"}]}},
        "/broken": {"get": {"operationId": "broken"}},
    },
    "components": {
        "parameters": {"Id": {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}},
        "schemas": {"Pet": {"required": ["name"], "properties": {"name": {"type": "string"}, "mother": _PET}}},
    },
}


def png(label):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + label.encode()).decode()


@dataclass
class SeenRequest:
    path: str
    query: dict
    headers: dict
    body: object


class ScriptedToolServers(LoopbackServer):
    def __init__(self):
        self.seen = []

    def routes(self):
        return [web.route("*", "/{path:.*}", self._answer)]

    async def _answer(self, request):
        body = await request.json() if request.can_read_body else None
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(SeenRequest(request.raw_path, dict(request.query), headers, body))
        match request.path:
            case "/search":
                return web.json_response({"query": request.query["q"], "results": PAGES})
            case "/res/v1/web/search":
                results = [{"url": "https://example.org/b", "title": "B", "description": "A <strong>bee</strong>"}]
                return web.json_response({"type": "search", "web": {"type": "search", "results": results}})
            case "/v1/images/generations":
                return await self._paint(request, body)
            case "/api/openapi.json":
                return web.json_response(SPEC)
            case "/api/openapi.yaml":
                return web.Response(text="paths:\n  /when:\n    get:\n      responses: {200: {example: 2020-01-01}}\n")
            case "/api/moved":
                return web.Response(status=307, headers={"location": request.query["to"]})
            case "/api/broken":
                return web.Response(status=401, text=f"Bad key: {request.headers.get('authorization')}")
        return web.json_response({"path": request.raw_path, "body": body}, headers={"set-cookie": "who=ada"})

    async def _paint(self, request, body):
        match body["prompt"]:
            case "refuse":
                return web.json_response({"error": {"message": f"Not with {KEY}"}}, status=400)
            case "hang":
                await asyncio.Event().wait()
            case "page":
                return web.json_response({"data": [{"b64_json": base64.b64encode(b"<html>").decode()}]})
            case link if link.startswith("http"):
                return web.json_response({"data": [{"url": link}]})
        if not body.get("stream"):
            return web.json_response({"data": [{"b64_json": png("whole"), "revised_prompt": "Revised"}]})
        events = [("partial_image", f"part {index}") for index in range(body["partial_images"])]
        frames = [
            {"type": f"image_generation.{kind}", "b64_json": png(x)} for kind, x in [*events, ("completed", "whole")]
        ]
        text = "".join(f"event: {frame['type']}\ndata: {json.dumps(frame)}\n\n" for frame in frames)
        return web.Response(text=text, content_type="text/event-stream")
