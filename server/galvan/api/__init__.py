"""The HTTP server. Its routes only translate between JSON and the layers below."""
