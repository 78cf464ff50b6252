from galvan import Engine
from tests.servers import serving


def test_health_reflects_the_workers(embedder_folder, tmp_path):
    with Engine(embedder_folder) as engine, serving(engine, tmp_path) as http:
        assert http.get("/health").json() == {"status": "ok"}
        engine.close()
        assert http.get("/health").status_code == 503
