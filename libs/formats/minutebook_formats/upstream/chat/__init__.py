"""OpenAI's Chat Completions, and its older Completions for a raw prompt."""
