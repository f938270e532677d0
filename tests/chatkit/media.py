"""A scripted server for audio and images."""

import json
from base64 import b64encode

from aiohttp import web

from tests.support.upstream import Upstream

PNG = b"\x89PNG\r\n\x1a\n"


class Media(Upstream):
    async def _start(self):
        app = web.Application()
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        app.router.add_post("/v1/images/generations", self._paint)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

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
