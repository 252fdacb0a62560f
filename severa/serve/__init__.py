"""An agent behind an OpenAI-compatible endpoint. `create_app` makes the ASGI application."""

from severa.serve.app import create_app

__all__ = ["create_app"]
