"""A model behind an HTTP API."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from threadfork.jsontext import JsonObject
from threadfork.providers.endpoint import Endpoint
from threadfork.providers.model import ModelError, ModelRequest, OnEvents, Stage
from threadfork.providers.reader import Reader

if TYPE_CHECKING:
    from threadfork.providers.http import Http

Api = Callable[[ModelRequest, Endpoint], tuple[JsonObject, Reader]]
"""Gives a request's body, and the reader of its response."""

_DISPENSABLE = ("prompt_cache_key", "stream_options")  # some compatible servers refuse these


class Remote:
    def __init__(self, http: "Http", endpoint: Endpoint, api: Api) -> None:
        self._http = http
        self._endpoint = endpoint
        self._api = api
        self._refused: set[str] = set()

    def retries(self, stage: Stage) -> int:
        config = self._endpoint.config
        return config.request_max_retries if stage == "request" else config.stream_max_retries

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        body, reader = self._api(request, self._endpoint)

        async def on_data(batch: Sequence[JsonObject]) -> bool:
            await on_events(reader.read(batch))
            if reader.error:
                raise reader.error
            return reader.complete

        while True:
            body = {key: value for key, value in body.items() if key not in self._refused}
            try:
                return await self._http.stream(self._endpoint, body, on_data)
            except ModelError as error:
                failure = error.failure
                named = {key for key in _DISPENSABLE if key in body and key in failure.message}
                if not (named and failure.kind == "bad_request" and failure.http_status):
                    raise
                self._refused |= named
