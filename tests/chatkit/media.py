"""A scripted server for audio and images."""

import json
from base64 import b64encode

from aiohttp import web

from tests.support.loopback import LoopbackServer

PNG = b"\x89PNG\r\n\x1a\n"


class MediaServer(LoopbackServer):
    prefix = "/v1"

    def routes(self):
        return [web.post("/v1/audio/transcriptions", self._transcribe), web.post("/v1/images/generations", self._paint)]

    async def _transcribe(self, request):
        form = await request.post()
        audio = form["file"].file.read()
        if audio == b"broken":
            return web.Response(status=500)
        return web.json_response({"text": f"{form['model']} heard {audio.decode()} in {form['file'].filename}"})

    async def _paint(self, request):
        image = b64encode(PNG + (await request.json())["prompt"].encode()).decode()
        events = [
            {"type": f"image_generation.{kind}", "b64_json": image} for kind in (*["partial_image"] * 2, "completed")
        ]
        return web.Response(
            text="".join(f"data: {json.dumps(e)}\n\n" for e in events), content_type="text/event-stream"
        )
