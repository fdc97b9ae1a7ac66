"""The offline stand-in. It is no language model: it says what history it was given."""

from threadfork import limits
from threadfork.history.items import Message
from threadfork.history.parts import text_of
from threadfork.history.records import Usage
from threadfork.models.model import MessageDone, ModelRequest, OnEvents, Stage, TextDelta

_EDGE = 10  # prompts quoted from each end of a long history
_QUOTE_CHARS = 200


class Echo:
    def retries(self, stage: Stage) -> int:
        return 0

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        messages = [entry for entry in request.context if isinstance(entry, Message)]
        prompts = [message for message in messages if message.role == "user"]
        answers = sum(message.role == "assistant" for message in messages)
        lines = [
            "[echo: not a language model] "
            f"I was given {len(prompts)} prompt(s) and {answers} earlier answer(s):"
        ]
        for number, prompt in enumerate(prompts, 1):
            if number <= _EDGE or number > len(prompts) - _EDGE:
                lines.append(f"\n{number}. {_quote(prompt)}")
        text = "".join(lines)
        given = sum(_estimate(text_of(message.parts)) for message in messages)
        usage = Usage(input=given, output=_estimate(text), total=given + _estimate(text))
        await on_events([*map(TextDelta, lines), MessageDone(text), usage])


def _quote(prompt: Message) -> str:
    text = text_of(prompt.parts)
    return " ".join(text[:_QUOTE_CHARS].split()) + ("…" if len(text) > _QUOTE_CHARS else "")


def _estimate(text: str) -> int:
    return -(-len(text.encode()) // limits.BYTES_PER_TOKEN)
