"""What fsspec's HTTP client is told, so that it asks for the bytes of a file as they are, and gets no others."""

import re
from typing import Any
from urllib.parse import quote

import aiohttp
import fsspec
from yarl import URL

from mmapmatrix._io.in_order import RangeIgnored

_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=300)  # aiohttp's own gives a whole body 5 minutes


class _VerbatimRequest(aiohttp.ClientRequest):
    """Sends a URL as it is spelled. aiohttp would turn `%2F` into `/`, which spoils a signature."""

    def __init__(self, method: str, url: URL, *arguments: Any, **options: Any) -> None:
        origin, target = URL(str(url.origin())), url.raw_path_qs
        if "%" in target:  # escape only what cannot be sent, such as a space
            target = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", target), safe="%/:?@!$&'()*+,;=[]")
        super().__init__(method, URL(f"{origin}{target}", encoded="%" in target), *arguments, **options)


class _RangeResponse(aiohttp.ClientResponse):
    """Fails where the whole file comes instead of a range, before fsspec reads it into memory."""

    async def start(self, connection: Any) -> aiohttp.ClientResponse:
        await super().start(connection)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.request_info.headers.get("Range", ""))
        if asked and self.status == 200 and self.content_length != int(asked[2]) + 1 - int(asked[1]):
            raise RangeIgnored
        return self


def open_stream(system: Any, path: str, size: int) -> Any:
    """The whole of a file as one response, which may take as long as it needs."""
    has_timeout = "timeout" in system.client_kwargs or "timeout" in system.kwargs
    return system.open(path, "rb", block_size=0, size=size, **({} if has_timeout else {"timeout": _STREAM_TIMEOUT}))


def client_options(given: dict[str, Any]) -> dict[str, Any]:
    """The options for fsspec's HTTP file system, with the user's own client settings."""
    client: dict[str, Any] = {"request_class": _VerbatimRequest, "response_class": _RangeResponse}
    client["requote_redirect_url"] = False
    for each in (*(fsspec.config.conf.get(scheme, {}) for scheme in ("http", "https")), given):
        client |= each.get("client_kwargs") or {}
    # A server that compresses as it sends, as nginx may, ignores ranges.
    client["headers"] = {"Accept-Encoding": "identity", **dict(client.get("headers") or {})}
    # An archive is read through this cache. The default one asks for most bytes twice.
    return {"encoded": True, "cache_type": "readahead", **given, "client_kwargs": client}
