"""The parts of a URL, and which of them may be shown."""

import re
from dataclasses import dataclass

_URL = re.compile(r"([A-Za-z][\w+.-]+::)*[A-Za-z][\w+.-]+://")
_CACHES = re.compile(r"((simplecache|filecache|blockcache|cached)(://)?::)*")
_WEB = re.compile(r"(?i)https?://")
# A password may have a "/" or "?" that nobody escaped. Digits alone before one of those are a port.
_LOGIN = re.compile(r"://(?:([^/?#:\[]*):(?!\d*[/?#])([^@]*(?:@[^/?#@]*)*)|[^/?#]*)@")
_PLAIN_NAME = re.compile(r"[a-z][a-z._-]{0,15}")
_QUERY = re.compile(r"(?s)\?[\w.-]+=.*")  # off the web, any other "?" is a wildcard
_SCHEMES_WITHOUT_LOGIN = ("abfs", "abfss", "az", "wasb", "wasbs", "oci", "hf", "file", "local", "zip", "tar")


@dataclass(frozen=True)
class Chain:
    """One of fsspec's URLs, in three parts, of which the first and last are mostly empty.

    `simplecache::zip://a.csv::s3://b/x.zip` is "simplecache::", "zip://a.csv" and "s3://b/x.zip".
    """

    caches: str
    own: str
    container: str

    @classmethod
    def of(cls, url: str) -> "Chain":
        caches = _CACHES.match(url)
        assert caches is not None
        rest = url[caches.end() :]
        own, _, container = (rest, "", "") if is_web(rest) else rest.partition("::")
        return cls(caches[0], own, container)

    def naming(self, own: str) -> str:
        """The URL of another file, that is reached in the same way."""
        return self.caches + own + (f"::{self.container}" if self.container else "")

    def inside(self, container: str) -> str:
        """The URL of the same file, in another archive."""
        return f"{self.caches}{self.own}::{container}"


def is_url(source: object) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def is_web(url: str) -> bool:
    return _WEB.match(url) is not None


def own_name(path: str) -> str:
    """The part of a path or URL that ends in the file's name, and so in its suffix."""
    return Chain.of(without_secrets(path)).own if is_url(path) else path


def without_secrets(url: str) -> str:
    """`url` for messages and records: with no password or token, and no query, which may be a signature."""
    chain = Chain.of(url)
    scheme, mark, rest = chain.own.partition("://")
    own = chain.own
    if scheme.lower() not in _SCHEMES_WITHOUT_LOGIN and (login := _LOGIN.match(mark + rest)):
        own = f"{scheme}://{_harmless_user(login[1], login[2])}{own[len(scheme) + login.end() :]}"
    own = re.split("[?#]", own)[0] if is_web(own) else _QUERY.sub("", own) if mark else own
    return chain.caches + own + (f"::{without_secrets(chain.container)}" if chain.container else "")


def scrubbed(text: str, url: str) -> str:
    """A library's message about `url`. It may spell that URL anew, or name one that it was redirected to."""
    text = text.replace(url, without_secrets(url))
    text = re.sub(r"[A-Za-z][\w+.-]+://\S*[^\s'\",)>]", lambda found: without_secrets(found[0]), text)
    logins = [login[2] or login[0][3:-1] for login in _LOGIN.finditer(url)]
    for secret in (*logins, *re.findall(r"[?&]([\w.-]+=[^&]*)", url)):
        if secret not in without_secrets(url):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "...", text)
    return text


def _harmless_user(user: str | None, password: str | None) -> str:
    """Many services take a token in the user's place, with no password or a dummy. Only a person's name stays."""
    if not user or not password or password == "x-oauth-basic":
        return ""
    return f"{user}@" if _PLAIN_NAME.fullmatch(user) and len(user) < len(password) else ""
