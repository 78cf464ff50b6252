"""Reads a server's uploads in a child process, which can be stopped and cannot end the server.

The child imports this package, so it must import no model code.
"""
