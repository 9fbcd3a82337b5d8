"""Keeping the Prefect server from turning a request away because its SQLite database is busy.

Prefect begins most transactions as a reader, and makes them a writer at their first write. SQLite cannot make such a
transaction wait for another writer, since what it has read would be out of date, so it fails at once whatever the
timeout. Prefect answers 503. Its Python client then asks again, but its UI does not, and the user's Submit is lost.

Here the server itself repeats such a request, and this time begins as a writer, which does wait for its turn.
"""

import logging
from contextvars import ContextVar
from itertools import count
from typing import Any

from sqlalchemy import Engine, event
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A second attempt that begins as a writer has not been seen to fail. The rest are for causes other than this one.
ATTEMPTS = 4
_UNAVAILABLE = 503
_begins_as_writer: ContextVar[bool] = ContextVar("begins_as_writer", default=False)
_log = logging.getLogger("uvicorn.error")


@event.listens_for(Engine, "before_cursor_execute", retval=True)
def _take_the_write_lock_first(connection: Any, cursor: Any, statement: str, parameters: Any, *_: Any) -> Any:
    if statement == "BEGIN DEFERRED" and _begins_as_writer.get():
        statement = "BEGIN IMMEDIATE"
    return statement, parameters


class RepeatWhenBusy:
    """ASGI middleware. Prefect sends 503 only where it is safe to repeat the request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received: list[Message] = []
        for number in count(1):
            attempt = _Attempt(receive, send, received, is_last=number == ATTEMPTS)
            token = _begins_as_writer.set(number > 1)
            try:
                await self._app(dict(scope), attempt.receive, attempt.send)
            except Exception as error:  # Starlette raises the cause after it has sent the answer
                if not attempt.is_turned_away:
                    _log.error("%s %r failed: %s", scope["method"], scope["path"], _summary(error))
                    raise
                _log.warning("Repeating %s %r after %s", scope["method"], scope["path"], _summary(error))
            finally:
                _begins_as_writer.reset(token)
            if not attempt.is_turned_away:
                return


class _Attempt:
    """Gives the app the request's body again, and holds back an answer of 503."""

    def __init__(self, receive: Receive, send: Send, received: list[Message], is_last: bool) -> None:
        self._receive = receive
        self._send = send
        self._received = received
        self._position = 0
        self._is_last = is_last
        self.is_turned_away = False

    async def receive(self) -> Message:
        if self._position == len(self._received):
            self._received.append(await self._receive())
        self._position += 1
        return self._received[self._position - 1]

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.is_turned_away = message["status"] == _UNAVAILABLE and not self._is_last
        if not self.is_turned_away:
            await self._send(message)


def _summary(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
