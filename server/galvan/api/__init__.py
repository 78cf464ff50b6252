"""The HTTP server: one module a protocol. Routes only translate."""
