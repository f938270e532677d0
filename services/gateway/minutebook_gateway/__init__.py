"""The HTTP gateway. Each door translates one wire protocol; `core` and `web` hold what they share."""
