"""An OpenID provider on loopback."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

AUDIENCE = "minutebook"


class SigningKey:
    def __init__(self, algorithm="ES256"):
        self.id, self.algorithm = uuid.uuid4().hex, algorithm
        is_rsa = algorithm == "RS256"
        self.private = rsa.generate_private_key(65537, 2048) if is_rsa else ec.generate_private_key(ec.SECP256R1())

    @property
    def public(self):
        return jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.private.public_key(), True) | {"kid": self.id}


class Provider:
    """It publishes `keys`, and signs with the last of them."""

    def __init__(self):
        self.keys, self.fetches, self.is_down = [SigningKey("RS256")], 0, False

    def token(self, sub, key=None, **claims):
        key, now = key or self.keys[-1], int(time.time())
        usual = {"iss": self.url, "aud": AUDIENCE, "iat": now, "exp": now + 3600, "jti": uuid.uuid4().hex}
        claims = usual | {"sub": sub, "groups": ["staff"]} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, key.private, key.algorithm, {"kid": key.id})

    def document(self, path):
        if path == "/realm/.well-known/openid-configuration":
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.fetches += 1
        return {"keys": [{"kty": "unheard of"}, *(key.public for key in self.keys)]}

    def __enter__(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(503 if provider.is_down else 200)
                self.end_headers()
                self.wfile.write(json.dumps(provider.document(self.path)).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/realm"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
