"""HTTP with deadlines and retries. Whatever goes wrong becomes a `DownloadError`."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import httpx

from featurestore.compute.progress import track
from featurestore.errors import UserError

MOST_BYTES = 256 * 1024**2
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 65.0
_TIMEOUTS_PER_REPLY = 10  # A reply that trickles in never trips the timeout itself.
# An outage must not cost every download all of its retries and timeouts.
_FAILURES_BEFORE_NO_RETRIES = 4
_SILENCES_BEFORE_GIVING_UP = 8

Parsed = TypeVar("Parsed")


class DownloadError(Exception):
    """The message gives the cause. `pause` is the least wait before another try; None for never."""

    def __init__(self, cause: str, pause: float | None = 0.0, status: int | None = None) -> None:
        super().__init__(cause)
        self.pause, self.status = pause, status


class _NoAnswerError(DownloadError):
    """The server is down, or too slow."""


class _TooManyRequestsError(DownloadError):
    """The server's rate limit is used up."""


@dataclass(frozen=True)
class Reply:
    """A server's whole answer."""

    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    def refusal(self, reason: str = "") -> DownloadError:
        """The error for a reply that is not the data. Only a server's own trouble may pass."""
        cause = f"the reply was {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        passing = self.status >= 500 or self.status == 408
        message = f"{cause}: {reason}" if reason else cause
        return DownloadError(message, 0.0 if passing else None, self.status)


@dataclass
class Web:
    """A connection to one service, for the length of one command. Threads may share it."""

    client: httpx.Client
    timeout: float
    retries: int
    hidden: Callable[[str], str]  # Takes the secrets out of a message.
    pause_when_limited: Callable[[bytes], float]
    most_bytes: int = MOST_BYTES
    _failures: int = 0
    _silences: int = 0
    _given_up: str = ""

    def get(
        self, url: str, parse: Callable[[Reply], Parsed], params: Mapping[str, str] | None = None
    ) -> Parsed:
        """`parse` raises a DownloadError for a reply that it cannot use, which may be tried again."""
        attempt = 0
        while not self._given_up:
            try:
                parsed = parse(self._reply(url, params))
            except DownloadError as error:
                tries = self.retries if self._failures < _FAILURES_BEFORE_NO_RETRIES else 0
                if error.pause is None or error.pause > LONGEST_PAUSE_SECONDS or attempt >= tries:
                    raise DownloadError(self._count_failure(error), status=error.status) from None
                time.sleep(max(error.pause, FIRST_PAUSE_SECONDS * 2**attempt))
                attempt += 1
            else:
                self._failures = self._silences = 0
                return parsed
        raise DownloadError(self._given_up)

    def _count_failure(self, error: DownloadError) -> str:
        cause = one_line(self.hidden(str(error)))
        self._failures += 1
        self._silences = self._silences + 1 if isinstance(error, _NoAnswerError) else 0
        if isinstance(error, _TooManyRequestsError) or self._silences >= _SILENCES_BEFORE_GIVING_UP:
            self._given_up = cause
        return cause

    def _reply(self, url: str, params: Mapping[str, str] | None) -> Reply:
        deadline, body = time.monotonic() + self.timeout * _TIMEOUTS_PER_REPLY, bytearray()
        try:
            with self.client.stream("GET", url, params=params) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > self.most_bytes:
                        raise DownloadError(f"the reply is over {self.most_bytes >> 20} MB", None)
                    if time.monotonic() > deadline:
                        raise _NoAnswerError("the reply came too slowly")
        except httpx.TimeoutException:
            raise _NoAnswerError(f"there was no answer within {self.timeout:g} s") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise DownloadError(f"its address is not valid ({error})", None) from None
        except httpx.ConnectError as error:
            raise _NoAnswerError(f"it could not be reached ({error})") from None
        except httpx.HTTPError as error:
            raise DownloadError(f"the reply broke off ({type(error).__name__})") from None
        if response.status_code == 429:
            asked = response.headers.get("Retry-After", "")
            pause = float(asked) if asked.isdecimal() else self.pause_when_limited(bytes(body))
            raise _TooManyRequestsError("its rate limit is used up (429)", pause)
        return Reply(response.status_code, bytes(body), response.headers)


def attempt_all(
    downloads: Sequence[Callable[[], Parsed]], at_once: int, label: str
) -> list[Parsed | DownloadError]:
    """Each download's result or failure, in order. `label` is shown with the progress."""

    def attempt(download: Callable[[], Parsed]) -> Parsed | DownloadError:
        try:
            return download()
        except DownloadError as error:
            return error

    pool = ThreadPoolExecutor(at_once)
    try:
        return [job.result() for job in track([pool.submit(attempt, d) for d in downloads], label)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the queue.


def one_line(message: str) -> str:
    """A server's words, made safe to print in the middle of a sentence."""
    return "".join(filter(str.isprintable, " ".join(message.split())))[:300].rstrip(".")


@contextmanager
def connected(
    timeout: float,
    retries: int,
    hidden: Callable[[str], str] = str,
    pause_when_limited: Callable[[bytes], float] = lambda _: 0.0,
) -> Iterator[Web]:
    """Errors, and the addresses that httpx logs, go through `hidden`."""
    headers = {"User-Agent": "featurestore"}
    try:
        client = httpx.Client(timeout=timeout, headers=headers, follow_redirects=True)
    except (ImportError, OSError, ValueError, httpx.InvalidURL):
        raise UserError(
            "Nothing can be downloaded with this proxy or these certificates. Check HTTPS_PROXY, "
            "ALL_PROXY (SOCKS needs the package socksio) and SSL_CERT_FILE, or use --offline."
        ) from None
    with client:
        web = Web(client, timeout, retries, hidden, pause_when_limited)

        def hide(record: logging.LogRecord) -> bool:
            record.msg, record.args = hidden(record.getMessage()), ()
            return True

        log = logging.getLogger("httpx")
        log.addFilter(hide)
        try:
            yield web
        finally:
            log.removeFilter(hide)
