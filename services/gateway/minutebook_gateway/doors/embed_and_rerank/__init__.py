"""OpenAI's Embeddings API, and the rerank API of Cohere and Jina."""

from litestar import Router

from minutebook_gateway.doors.embed_and_rerank.embeddings import create_embeddings
from minutebook_gateway.doors.embed_and_rerank.rerank import rerank

router = Router("/v1", route_handlers=[create_embeddings, rerank], include_in_schema=False)
