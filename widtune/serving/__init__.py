"""The HTTP API."""

from widtune.serving.server import create_app, serve

__all__ = ["create_app", "serve"]
