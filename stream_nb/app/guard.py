"""What stands between the browser and the app.

Listening on loopback keeps other machines out, but any page in the user's browser can reach
loopback: by a request or a WebSocket (refused by its Origin), under a name of its own that
resolves here (refused by the Host), or in a frame (refused by the content policy).
"""

import re
from base64 import b64encode
from hashlib import sha256

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
"""Any port, since a tunnel may have its own."""
MEGABYTE = 10**6
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; script-src 'self'"
)


def too_large(megabytes: int) -> str:
    return (
        f"The file that you chose is over the limit of {megabytes:,} MB. "
        "Compress it, or start the app with a larger --max-upload."
    )


class Guard:
    """Refuses other sites and oversized uploads, and lets pages load only what the app serves.

    Of inline scripts, only those that Shiny has put in `page` may run.
    """

    def __init__(self, app: ASGIApp, page: str, megabytes: int) -> None:
        self._app, self._megabytes = app, megabytes
        scripts = re.findall("<script>(.*?)</script>", page, re.DOTALL)
        digests = (b64encode(sha256(script.encode()).digest()).decode() for script in scripts)
        self._headers = {
            "Content-Security-Policy": POLICY + "".join(f" 'sha256-{each}'" for each in digests),
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await (refusal or self._app)(scope, receive, send_with_policy)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        host = headers.get("host", "")
        if not LOOPBACK.fullmatch(host):
            return PlainTextResponse("The app answers only at 127.0.0.1 or localhost.", 403)
        if headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("Another site's page may not use the app.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("An upload must state its size.", 411)
        if int(headers.get("content-length", 0)) > self._megabytes * MEGABYTE:
            return PlainTextResponse(too_large(self._megabytes), 413)
        return None
