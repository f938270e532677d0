"""Anthropic's Messages, as Anthropic, Bedrock, Vertex and other servers speak it."""
