"""Talks to the server, and sorts every answer into: done, try again, fix the set-up, or never."""

import contextlib
import ipaddress
import random
import re
import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import httpx2
import tenacity
from pydantic import AliasPath, BaseModel, Field, ValidationError

from gpuagent.baselines import Model
from gpuagent.delivery.exchange import Answer, exchange
from gpuagent.errors import AgentError
from gpuagent.report import CLOCK_HEADER, Baseline, Receipt, Run
from gpuagent.system.terminal import one_line

ATTEMPTS = 4
FIRST_PAUSE = 0.5
PATIENCE = 20.0
TIMEOUT = httpx2.Timeout(30, connect=5)
_REFUSALS = (400, 409, 413, 422)
_HANG_UPS = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)
# OpenSSL, macOS and Windows each have their own words.
_OUT_OF_DATE = re.compile("certificate (is not yet valid|has expired|is expired|is not within its validity)")


class RefusedError(AgentError):
    """The server will never take this run as it is."""


class BlockedError(AgentError):
    """A proxy or an outdated server turned this request away. Others may pass now, and this one later."""


class UnavailableError(AgentError):
    """The same request may work later. Unless the fault is `general`, another may work now."""

    def __init__(self, message: str, *, general: bool, retry_after: float = 0) -> None:
        super().__init__(message)
        self.general = general
        self.retry_after = retry_after


class Grant(BaseModel):
    name: str
    scope: str


class _Complaint(BaseModel):
    """gpuboard's own account of an error, which no proxy's page resembles."""

    status: int = Field(validation_alias=AliasPath("error", "status"))
    message: str = Field(validation_alias=AliasPath("error", "message"))
    field: str | None = Field(validation_alias=AliasPath("error", "field"))

    @property
    def is_about_a_precision(self) -> bool:
        """Only 0.1.0 refuses a precision that the agent's own copy of the format lets through."""
        return bool(re.fullmatch(r"results\[\d+\]\.precision", self.field or ""))

    def __str__(self) -> str:
        if self.field and self.field not in self.message:
            return f"{self.field}: {self.message}"
        return self.message


class Client(contextlib.AbstractContextManager["Client"]):
    """Raises a plain AgentError where a person must mend the address, the token or the certificate."""

    def __init__(self, server: str, token: str | None, ca_file: Path | None) -> None:
        self._server = server
        self._log_in = (
            "Make one on the server with `gpuboard token create NAME --scope submit`, "
            f"then run `gpuagent login {server}` here"
        )
        if not token:
            raise AgentError(f"There is no token for {server}. {self._log_in}.")
        if not re.fullmatch(r"[!-~]+", token):
            raise AgentError("The token holds a space or a character that no token has. Paste it alone.")
        self._token = token
        self._http = _session(server, token, ca_file)

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def check_token(self) -> Grant:
        grant = self._ask("GET", "token", Grant)
        if grant.scope == "read":
            raise AgentError(f"The token {one_line(grant.name)} can only read. {self._log_in}.")
        return grant

    def baseline(self, model: Model) -> Baseline:
        query = urlencode({name: value for name, value in model._asdict().items() if value})
        return self._ask("GET", f"baseline?{query}", Baseline)

    def post(self, run: Run, *, measured_here: bool, retry: bool = True) -> Receipt:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=_pause,
            stop=tenacity.stop_after_attempt(ATTEMPTS if retry else 1) | tenacity.stop_before_delay(PATIENCE),
            reraise=True,
        )
        receipt: Receipt = retrying(self._ask, "POST", "runs", Receipt, run.to_json(), clock=measured_here)
        if receipt.id != run.id:
            raise AgentError(f"{self._server} answered with the receipt of another run.")
        return receipt

    def _ask[Expected: BaseModel](
        self, method: str, route: str, expected: type[Expected], body: str | None = None, clock: bool = False
    ) -> Expected:
        url = f"{self._server}/api/v1/{route}"
        headers = {CLOCK_HEADER: datetime.now(UTC).isoformat()} if clock else {}
        try:
            request = self._http.build_request(method, url, content=body, headers=headers)
            answer = exchange(self._http, request)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise self._silence(error) from None
        if not answer.head.is_success:
            raise self._failure(answer)
        try:
            return expected.model_validate_json(answer.body)
        except ValidationError:
            raise AgentError(
                f"{self._server} answered, but not as gpuboard does. Is it a proxy's login page?"
            ) from None

    def _silence(self, error: Exception) -> AgentError:
        cause = self._quote(str(error)).rstrip(".") or type(error).__name__
        if _OUT_OF_DATE.search(cause):
            return AgentError(
                f"This machine's clock says {datetime.now(UTC):%Y-%m-%d %H:%M} UTC, when the certificate of "
                f"{self._server} is not valid. Set the clock or, if it is right, renew the certificate."
            )
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return AgentError(
                f"The certificate of {self._server} is not trusted ({cause}). "
                f"For a lab's own CA, run `gpuagent login {self._server} --ca-file CA.pem`."
            )
        # Some proxies hang up on a body that is too large for them.
        return UnavailableError(
            f"No answer from {self._server}: {cause}.{_hint(self._server, error)}",
            general=not isinstance(error, _HANG_UPS),
        )

    def _failure(self, answer: Answer) -> AgentError:
        response, complaint = answer.head, _complaint(answer)
        status = response.status_code
        explanation = f"({complaint})" if complaint else response.reason_phrase
        said = f"{self._server} answered {status} {self._quote(explanation)}"
        if status in _REFUSALS:
            if complaint and complaint.is_about_a_precision:
                return BlockedError(
                    f"{self._server} is too old for the precisions that this agent measures. Upgrade the "
                    "server; the runs that have them are kept until then."
                )
            if complaint:
                return RefusedError(said)
            advice = "Raise its limit on a request's size" if status == 413 else "Check it and the address"
            return BlockedError(f"{said}. That came from a proxy or another server, not gpuboard. {advice}.")
        if status in (408, 429) or status >= 500:
            retry_after = _retry_after(response.headers.get("Retry-After", ""))
            return UnavailableError(f"{said}.", general=status != 500, retry_after=retry_after)
        if status == 401:
            return AgentError(f"{self._server} answered 401: the token is wrong or revoked. {self._log_in}.")
        if status == 403:
            return AgentError(f"{said}. {self._log_in}.")
        if status == 404 and complaint:
            return AgentError(
                f"{said}. Upgrade it if it is older than this agent, or else check the address."
            )
        if response.has_redirect_location:
            target = self._quote(response.headers["Location"])
            return AgentError(
                f"{said}, to {target}. The token follows no redirect: log in to the final address."
            )
        return AgentError(f"{said}. Check that this is the dashboard's address.")

    def _quote(self, text: str) -> str:
        return one_line(text.replace(self._token, "[token]"))


def is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _session(server: str, token: str, ca_file: Path | None) -> httpx2.Client:
    try:
        return httpx2.Client(
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=TIMEOUT,
            verify=_trust(ca_file),
            follow_redirects=False,
            # A site's HTTP_PROXY cannot reach this machine's own server.
            trust_env=not is_loopback(server),
        )
    except (ImportError, ValueError, httpx2.InvalidURL):
        # The library's message may quote the proxy's password.
        raise AgentError(
            "Cannot use the proxy settings. Correct or unset ALL_PROXY, HTTP_PROXY, HTTPS_PROXY and "
            "NO_PROXY; a socks5:// proxy also needs `pip install socksio`."
        ) from None


def _hint(server: str, error: Exception) -> str:
    if server.startswith("http:") and isinstance(error, httpx2.RemoteProtocolError):
        return " If it serves HTTPS, log in with https://."
    if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", str(error)):
        return " It does not serve HTTPS on this port."
    if "refused" in str(error):
        if is_loopback(server):
            return " Is `gpuboard start` or `gpuboard serve` running?"
        return " Is `gpuboard serve` running there, with --host 0.0.0.0?"
    return ""


def _trust(ca_file: Path | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise AgentError(f"Cannot read PEM certificates from {ca_file}: {error.strerror}") from None


def _complaint(answer: Answer) -> _Complaint | None:
    with contextlib.suppress(ValidationError):
        return _Complaint.model_validate_json(answer.body)
    return None


def _retry_after(header: str) -> float:
    if header.isdecimal():
        return float(header)
    with contextlib.suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    return 0


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, UnavailableError) else 0
    return asked + random.uniform(0.5, 1) * FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)
