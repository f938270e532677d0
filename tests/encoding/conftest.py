import pytest

from tests.audit.support import AuditStack
from tests.encoding.server import EncodingServer
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.fixture(scope="package")
def server():
    with EncodingServer() as server:
        yield server


@pytest.fixture(scope="package")
def encoding_stack(tmp_path_factory, upstream, server):
    def served(provider, task="embed", **more):
        return {"upstream": server.url, "provider": provider, "task": task, **more}

    models = {
        "openai": served("openai", price={"input": 1000}, aliases=["*"]),
        "gemini": served("gemini", context_length=40),
        "vllm": served("vllm", truncate=True),
        "ollama": served("ollama"),
        "ranker": served("generic", "rerank"),
        "mini": {"checkpoint": EMBEDDER, "task": "embed", "threads": 1, "device": "cpu"},
        "marco": {"checkpoint": RERANKER, "task": "rerank", "threads": 1, "device": "cpu"},
        "chat": {"upstream": upstream.url},
    }
    quotas = {"people": {"thrifty": {"tokens_per_day": 5}, "confined": {"models": ["chat", "vllm"]}}}
    folder = tmp_path_factory.mktemp("encoding")
    with fresh_servers() as servers, Deployment(servers, folder, models, quotas=quotas) as deployment:
        yield AuditStack(deployment.start(), None)
        assert "Traceback" not in deployment.logs()
        assert " ERROR " not in deployment.logs()


@pytest.fixture
def api(encoding_stack):
    return encoding_stack.admin
