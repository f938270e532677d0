"""The actor for what the gateway does on its own behalf."""

from minutebook_events.envelope import Actor

GATEWAY = Actor(kind="service", id="gateway")
