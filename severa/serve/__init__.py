"""An agent behind an OpenAI-compatible endpoint. `create_app` makes the ASGI application.

- `app`: the routes. Start here: it follows one request from end to end.
- `access`: authentication, the limit on a body's size, and detecting a server that is its own upstream.
- `requests`: reads and validates the body.
- `conversations`, `functions`: run the agent, for one that holds conversations and for one that does not.
- `context`: the middleware that hands one client's settings to the agent's models.
- `responses`: what the agent released, as a completion, a stream and a line of the log.
- `errors`: API errors, and what a client may be told of each.
- `server`: the socket and uvicorn, for `severa serve`.
"""

from severa.serve.app import create_app

__all__ = ["create_app"]
