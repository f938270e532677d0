"""OpenAI's requests, responses and errors, which the Responses and Open WebUI doors use too."""
