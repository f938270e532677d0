"""The stand-ins that every conversation is held with, by their models' names in the config.

To add one, write a subclass of `StandIn` for its API, and give it a line here.
"""

from tests.providers import chat_vendors, messages_stand_in, own_servers, responses_stand_in

VENDORS = {
    "openai-chat": chat_vendors.OpenAI("openai", "gpt-5", api="chat"),
    "azure-chat": chat_vendors.Azure("azure", "gpt-5", api="chat"),
    "openai-responses": responses_stand_in.ResponsesStandIn("openai", "gpt-5", api="responses"),
    "azure-responses": responses_stand_in.AzureResponses("azure", "gpt-5-codex"),
    "anthropic": messages_stand_in.Anthropic("anthropic", "claude-haiku-4-5"),
    "anthropic-recent": messages_stand_in.RecentAnthropic("anthropic", "claude-opus-5-5"),
    "bedrock": messages_stand_in.Bedrock("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
    "vertex": messages_stand_in.Vertex("vertex", "claude-haiku-4-5@20251001"),
    "gemini": chat_vendors.Gemini("gemini", "gemini-3.5-flash"),
    "openrouter": chat_vendors.OpenRouter("openrouter", "anthropic/claude-sonnet-4.5"),
    "mistral": chat_vendors.Mistral("mistral", "mistral-small-latest"),
    "groq": chat_vendors.Groq("groq", "openai/gpt-oss-120b"),
    "cerebras": chat_vendors.Cerebras("cerebras", "gpt-oss-120b"),
    "deepseek": chat_vendors.DeepSeek("deepseek", "deepseek-v4-pro"),
    "together": chat_vendors.Together("together", "Qwen/Qwen3-32B"),
    "xai": chat_vendors.Xai("xai", "grok-4.3"),
    "vllm": chat_vendors.Vllm("vllm", "Qwen/Qwen3-32B"),
    "sglang": chat_vendors.Sglang("sglang", "Qwen/Qwen3-32B"),
    "llama.cpp": own_servers.LlamaCpp("llama.cpp", "qwen3.gguf"),
    "lmstudio": own_servers.LmStudio("lmstudio", "qwen/qwen3-8b"),
    "ollama": own_servers.Ollama("ollama", "qwen3:8b"),
    "generic": chat_vendors.Generic("generic", "anything"),
}
