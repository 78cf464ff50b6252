def test_an_unknown_model_in_the_url_is_named(http):
    assert "'org/absent' (models: embedder" in http.get("/models/org/absent/info").json()["error"]
    reply = http.post("/models/absent/v1/embeddings", json={"input": "a"})
    assert "'absent'" in reply.json()["error"]["message"]


def test_no_request_makes_the_server_load_a_model(http, engine, embedder_folder):
    before = list(engine.models)
    folder = str(embedder_folder)
    assert http.post("/embed", json={"inputs": "a", "model": folder}).status_code == 404
    assert http.put("/v1/collections/x", json={"model": folder}).status_code == 404
    assert list(engine.models) == before
