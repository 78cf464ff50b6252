"""Retrieve documents and rerank them, as one LangChain runnable. It needs a running server.

python examples/langchain_rerank.py "what if my order is broken?"
"""

import sys

from langchain_core.documents import Document
from langchain_core.runnables import chain

from galvan_client import Client, GalvanError
from galvan_client.langchain import GalvanReranker, GalvanVectorStore

ANSWERS = {
    "damage": "If an order arrives damaged, send us a photo and we will replace it.",
    "delivery": "Parcels leave within two days, and you get a tracking link by email.",
    "invoice": "Invoices are under Billing, and can be downloaded as PDF files.",
    "password": "To get back into your account, choose Forgot password on the sign-in page.",
    "refund": "Unused goods can be returned within 30 days for a full refund.",
}


def main(question: str) -> None:
    with Client() as client:
        store = GalvanVectorStore("help-desk", client=client)
        store.add_documents([Document(text, id=name) for name, text in ANSWERS.items()])
        retriever = store.as_retriever(search_kwargs={"k": 20})
        reranker = GalvanReranker(client=client, top_n=2)

        @chain
        def retrieve_context(query: str) -> list[Document]:
            """Pipe this into a prompt and a chat model."""
            return reranker.compress_documents(retriever.invoke(query), query)

        for document in retrieve_context.invoke(question):
            print(f"{document.metadata['relevance_score']:.3f}  {document.page_content}")


if __name__ == "__main__":
    try:
        main(" ".join(sys.argv[1:]) or "what if my order is broken?")
    except GalvanError as error:
        sys.exit(f"error: {error}")
