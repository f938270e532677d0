def embed(api, given, model="openai", *, headers=None, **body):
    return api.http.post("/v1/embeddings", json={"model": model, "input": given, **body}, headers=headers)


def rerank(api, query, documents, model="ranker", **body):
    return api.http.post("/v1/rerank", json={"model": model, "query": query, "documents": documents, **body})


def vectors(response):
    return [each["embedding"] for each in response.raise_for_status().json()["data"]]


def refusal(response):
    error = response.json()["error"]
    return response.status_code, error["code"], error["param"]
