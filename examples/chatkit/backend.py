"""Stands for your product's backend: it serves the pages, and mints a token for whoever is signed in.

Run it with an API key in MINUTEBOOK_API_KEY. That key never reaches a page.
"""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

MINUTEBOOK = os.environ.get("MINUTEBOOK_URL", "http://localhost:8600")
KEY = os.environ["MINUTEBOOK_API_KEY"]
PORT = int(os.environ.get("PORT", "8601"))
PAGES = {"/": "index.html", "/component": "component.html"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path not in PAGES:
            return self.send_error(404)
        return self.answer("text/html; charset=utf-8", Path(__file__).with_name(PAGES[self.path]).read_bytes())

    def do_POST(self) -> None:
        if self.path != "/token":
            return self.send_error(404)
        user = "demo"  # A real backend takes this from its own session.
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        with urlopen(
            Request(f"{MINUTEBOOK}/minutebook/tokens", json.dumps({"user": user}).encode(), headers)
        ) as minted:
            grant = {"url": f"{MINUTEBOOK}/chatkit", "token": json.load(minted)["token"]}
        return self.answer("application/json", json.dumps(grant).encode())

    def answer(self, media_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    print(f"Open http://localhost:{PORT}", flush=True)
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
