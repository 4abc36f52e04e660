"""Who is signed in. The cookie holds the secret itself, so any worker can check it and a revocation is felt at once."""

from urllib.parse import parse_qsl, quote, unquote

from starlette.responses import RedirectResponse, Response

from toolwire.core.caller import Caller
from toolwire.core.errors import Failure
from toolwire.server.authenticator import Authenticator
from toolwire.server.console.visit import LANGUAGE_COOKIE, Page, Refusal, Visit

_YEAR = 365 * 86400


def check_origin(visit: Visit) -> None:
    """SameSite takes another port of the same host for the same site, so a form must show its own origin."""
    headers = visit.request.headers
    if "sec-fetch-site" in headers:
        is_own = headers["sec-fetch-site"] == "same-origin"
    else:  # a browser leaves that header out on plain HTTP to another machine
        is_own = headers.get("origin", "").partition("://")[2].lower() == headers.get("host", "?").lower()
    if not is_own:
        raise Refusal(403, "This form did not come from the console")


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303)


def choose_language(visit: Visit, language: str) -> Response:
    return _with_cookie(visit, visit.here(lang=None), LANGUAGE_COOKIE, language, _YEAR)


def sign_in_page(visit: Visit, fault: str = "", status: int = 401) -> Page:
    wanted = visit.form.get("next") or visit.here().removeprefix(visit.root)
    return Page("sign_in", {"fault": fault, "next": wanted}, status)


class Sessions:
    def __init__(self, authenticator: Authenticator, pages: frozenset[str]) -> None:
        self._authenticator = authenticator
        self._pages = pages

    async def operator(self, visit: Visit) -> Caller | None:
        try:
            return await self._admit(visit, unquote(visit.request.cookies.get(_cookie(visit), "")))
        except Failure:
            return None

    async def follow_link(self, visit: Visit) -> Response:
        """Good or bad, the token leaves the address bar."""
        try:
            await self._admit(visit, visit.query["token"])
        except Failure:
            return redirect(visit.url(link="expired"))
        return _with_cookie(visit, visit.here(token=None), _cookie(visit), visit.query["token"])

    async def sign_in(self, visit: Visit) -> Response | Page:
        secret = visit.form.get("key", "").strip()
        try:
            await self._admit(visit, secret)
        except Failure as refusal:
            reason = refusal.detail.reason
            return sign_in_page(visit, reason, 403 if reason == "forbidden" else 401)
        path, _, query = visit.form.get("next", "").partition("?")
        url = visit.url(path, **dict(parse_qsl(query))) if path in self._pages else visit.url()
        return _with_cookie(visit, url, _cookie(visit), secret)

    def sign_out(self, visit: Visit) -> Response:
        return _with_cookie(visit, visit.url(), _cookie(visit), "", 0)

    async def _admit(self, visit: Visit, secret: str) -> Caller:
        """Without a secret the headers speak for themselves, as for an application's own `authenticate`."""
        headers = dict(visit.request.scope["headers"])
        headers.pop(b"origin", None)  # `check_origin` is the stricter: it knows no allowed origins
        if secret:
            headers[b"authorization"] = b"Bearer " + secret.encode(errors="replace")
        return await self._authenticator.authenticate_operator(visit.request.scope, headers)


def _cookie(visit: Visit) -> str:
    """Cookies know no ports, so two services on one host need two names."""
    return f"toolwire_{visit.store.id[:8]}"


def _with_cookie(visit: Visit, url: str, name: str, value: str, seconds: int | None = None) -> Response:
    forwarded = visit.request.headers.get("x-forwarded-proto", "")
    is_secure = visit.request.scope.get("scheme") == "https" or forwarded.lower().startswith("https")
    response = redirect(url)
    response.set_cookie(
        name, quote(value, safe=""), seconds, path=visit.root, secure=is_secure, httponly=True, samesite="lax"
    )
    return response
