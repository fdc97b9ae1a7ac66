"""The `opaque` state that we make for reasoning, marked with the API that can take it back.

A provider's `wire_api` may be edited while its id stays, so a thought's origin is not enough.
"""

from threadfork import jsontext
from threadfork.history.items import Reasoning
from threadfork.jsontext import JsonObject
from threadfork.providers.fitting import parsed


def seal(api: str, state: JsonObject) -> str:
    return jsontext.dumps({"wire_api": api, **state}).decode()


def state_of(thought: Reasoning) -> JsonObject:
    """Empty for OpenAI's encrypted content, which is stored as it came."""
    state = parsed(thought.opaque or "")
    return state if isinstance(state, dict) and "wire_api" in state else {}
