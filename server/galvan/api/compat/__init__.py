"""The protocols of other services, one module each.

A module has a `router`, and an `error_format` that writes errors as its clients expect them. To be
served, it must be listed in `galvan.api.app`.
"""
