import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import tiktoken

from interlock.protocol.embedding import Embedded, Index, Wanted
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.persistence.embedder import Embedder, answer

SOURCE = """
from langchain_core.embeddings import Embeddings

def lengths(texts):
    return [(len(text), 1) for text in texts]

class Asymmetric(Embeddings):
    embed_documents = staticmethod(lengths)

    def embed_query(self, text):
        return [0, len(text)]

asymmetric, number = Asymmetric(), 7

def endless(texts):
    return [[float("inf"), 1] for _ in texts]
"""


class OpenAI(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked = (self.path, asked["model"])
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"index": 0, "embedding": [0.6, 0.8]}]}).encode())


@pytest.fixture
def named(tmp_path):
    (tmp_path / "vectors.py").write_text(SOURCE)
    return lambda name: Embedder(Index(f"./vectors.py:{name}", 2, ("tags[*]",)), tmp_path)


@pytest.mark.parametrize(("name", "of_query"), [("lengths", [3, 1]), ("asymmetric", [0, 3])])
def test_embed_may_be_a_blocking_function_or_an_object(named, name, of_query):
    wanted = [Wanted(value={"tags": ["a", "bb"]}), Wanted(query="tea")]
    assert asyncio.run(answer(named(name), wanted)) == [
        Embedded({"tags[*].0": [1, 1], "tags[*].1": [2, 1]}),
        Embedded({"tea": of_query}),
    ]


def test_what_gives_no_usable_vectors_is_named(named):
    with pytest.raises(SetupError, match="neither a function nor"):
        named("number")
    with pytest.raises(ValueError, match="endless gave a vector with NaN or infinity"):
        named("endless").embed(["tea"], [])


def test_embed_may_name_a_providers_model(monkeypatch, tmp_path):
    # The real one downloads its vocabulary.
    encoding = SimpleNamespace(encode_ordinary=lambda text: list(text.encode()))
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda model: encoding)
    with HTTPServer(("127.0.0.1", 0), OpenAI) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        embedder = Embedder(Index("openai:text-embedding-3-small", 2), tmp_path)
        assert embedder.embed(["tea"], []) == {"tea": [0.6, 0.8]}
    assert server.asked == ("/v1/embeddings", "text-embedding-3-small")
