"""The embedding function of a project's `store.index`, in whichever form the project gives it."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from langgraph.store.base import ensure_embeddings, get_text_at_path

from interlock.protocol import embedding
from interlock.protocol.embedding import Embedded, Index, Vector, Wanted
from interlock.protocol.errors import SetupError
from interlock.protocol.values import Json
from interlock.runtime.langgraph.guard import results
from interlock.runtime.langgraph.loading import importing

# pgvector keeps floats of 32 bits.
_LARGEST = 3.4e38


class Embedder:
    def __init__(self, index: Index, root: Path) -> None:
        self.index = index
        # "openai:text-embedding-3-small" names a model, and "app.memory:embed" a function.
        place, _, name = index.embed.partition(":")
        source: Any = importing.find(root, index.embed) if name and "." in place else index.embed
        self._embeddings = ensure_embeddings(source)
        # LangGraph wraps a function, and keeps one that must be awaited under this name.
        self.must_be_awaited = hasattr(self._embeddings, "afunc")
        if not callable(getattr(self._embeddings, "func", self._embeddings.embed_documents)):
            raise SetupError(f"{index.embed} is neither a function nor an Embeddings object.")

    def texts_in(self, value: Json, fields: Sequence[str] | None) -> dict[str, str]:
        """By the names under which LangGraph's store keeps their vectors."""
        found = {}
        for field in self.index.fields if fields is None else fields:
            texts = get_text_at_path(value, field)
            for number, text in enumerate(texts):
                found[f"{field}.{number}" if len(texts) > 1 else field] = text
        return found

    def embed(self, texts: list[str], queries: list[str]) -> dict[str, Vector]:
        """Each one's vector, by its text."""
        vectors = list(self._embeddings.embed_documents(texts)) if texts else []
        vectors += [self._embeddings.embed_query(query) for query in queries]
        return self._checked([*texts, *queries], vectors)

    async def aembed(self, texts: list[str], queries: list[str]) -> dict[str, Vector]:
        vectors = list(await self._embeddings.aembed_documents(texts)) if texts else []
        vectors += [await self._embeddings.aembed_query(query) for query in queries]
        return self._checked([*texts, *queries], vectors)

    def _checked(self, texts: list[str], given: Sequence[Iterable[float]]) -> dict[str, Vector]:
        vectors = [[float(number) for number in vector] for vector in given]
        if len(vectors) != len(texts):
            raise ValueError(
                f"{self.index.embed} gave {len(vectors)} vectors for {len(texts)} texts."
            )
        for vector in vectors:
            if len(vector) != self.index.dims:
                raise ValueError(
                    f"{self.index.embed} gave a vector of {len(vector)} numbers, and "
                    f'"store.index.dims" is {self.index.dims}.'
                )
            if not all(abs(number) < _LARGEST for number in vector):
                raise ValueError(f"{self.index.embed} gave a vector with NaN or infinity in it.")
        return dict(zip(texts, vectors, strict=True))


async def answer(embedder: Embedder | None, wanted: list[Wanted]) -> list[Embedded]:
    """For the store's routes. Each stands or fails alone."""
    if embedder is None:
        error = 'The "embed" of "store.index" did not load. The Agents page says why.'
        return [Embedded({}, error) for _ in wanted]
    return await asyncio.gather(*(_answer(embedder, each) for each in wanted))


async def _answer(embedder: Embedder, wanted: Wanted) -> Embedded:
    try:
        async with asyncio.timeout(embedding.SECONDS):
            if wanted.query is not None:
                return Embedded(await embedder.aembed([], [wanted.query]))
            texts = embedder.texts_in(wanted.value, wanted.fields)
            vectors = await embedder.aembed(list(texts.values()), [])
            return Embedded({name: vectors[text] for name, text in texts.items()})
    except Exception as error:
        return Embedded({}, f"The embedding failed: {results.describe(error)}")
