"""OpenAI's Responses, called statelessly."""
