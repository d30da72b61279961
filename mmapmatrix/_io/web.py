"""Requests that send a URL as it is spelled. aiohttp would turn `%2F` into `/`, which spoils a signature."""

import re
from typing import Any
from urllib.parse import quote

import aiohttp
import fsspec
from yarl import URL


class _VerbatimRequest(aiohttp.ClientRequest):
    def __init__(self, method: str, url: URL, *arguments: Any, **options: Any) -> None:
        origin, target = URL(str(url.origin())), url.raw_path_qs
        if "%" in target:  # escape only what cannot be sent, such as a space
            target = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", target), safe="%/:?@!$&'()*+,;=[]")
        super().__init__(method, URL(f"{origin}{target}", encoded="%" in target), *arguments, **options)


def verbatim_options(given: dict[str, Any]) -> dict[str, Any]:
    """The options for fsspec's HTTP file system that keep URLs as spelled, with the user's own client settings."""
    client = {"request_class": _VerbatimRequest, "requote_redirect_url": False}
    for each in (*(fsspec.config.conf.get(scheme, {}) for scheme in ("http", "https")), given):
        client |= each.get("client_kwargs") or {}
    return {"encoded": True, **given, "client_kwargs": client}
