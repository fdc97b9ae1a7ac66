"""The mocks deserve trust: the vendors' SDKs can read them, and they refuse what vendors do."""

import json
from copy import deepcopy

import pytest

from tests.support.apis import as_entries, post, say

CALLS = [("a", "look", '{"at": "x"}'), ("b", "look", '{"at": "y"}')]
PROMPT = [{"role": "user", "content": "go"}]


def client(kind, url):
    return kind(base_url=url, api_key="none", max_retries=0, _strict_response_validation=True)


def read_responses(mock):
    import openai  # slow to import, so not at collection

    with client(openai.OpenAI, mock.url) as sdk:
        with sdk.responses.stream(model="m", input=PROMPT) as stream:
            response = stream.get_final_response()
        with pytest.raises(openai.BadRequestError, match="input is empty"):
            sdk.responses.create(model="m", input=[])
    thought, _, *calls = response.output
    calls = [(call.call_id, call.name, call.arguments) for call in calls]
    cached = response.usage.input_tokens_details.cached_tokens
    return thought.summary[0].text, response.output_text, calls, cached


def read_chat(mock):
    import openai

    with client(openai.OpenAI, mock.url) as sdk:
        options = {"include_usage": True}
        with sdk.chat.completions.stream(model="m", messages=PROMPT, stream_options=options) as it:
            response = it.get_final_completion()
        with pytest.raises(openai.BadRequestError, match="last message"):
            sdk.chat.completions.create(model="m", messages=[])
    message = response.choices[0].message
    calls = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls]
    cached = response.usage.prompt_tokens_details.cached_tokens
    return message.reasoning_content, message.content, calls, cached


def read_messages(mock):
    import anthropic

    prompt = [{"role": "user", "content": [{"type": "text", "text": "go"}]}]
    with client(anthropic.Anthropic, mock.url.removesuffix("/v1")) as sdk:
        with sdk.messages.stream(model="m", max_tokens=9, messages=prompt) as stream:
            response = stream.get_final_message()
        with pytest.raises(anthropic.BadRequestError, match="roles"):
            sdk.messages.create(model="m", max_tokens=9, messages=[])
    thought, message, *calls = response.content
    calls = [(call.id, call.name, json.dumps(call.input)) for call in calls]
    return thought.thinking, message.text, calls, response.usage.cache_read_input_tokens


def test_the_vendors_sdk_reads_a_response_and_a_refusal(api, mock):
    read = {"responses": read_responses, "chat": read_chat, "messages": read_messages}[api]
    mock.reply("Let me see.", thought="Two things.", calls=CALLS)

    assert read(mock) == ("Two things.", "Let me see.", CALLS, 60)


def replaced(old, new):
    return lambda body: json.loads(json.dumps(body).replace(json.dumps(old), json.dumps(new)))


def without_the_last_result(body):
    entries = body.get("input") or body["messages"]
    (entries[-1]["content"] if "system" in body else entries).pop()
    return body


def with_every_block_cached(body):
    for message in body["messages"]:
        for block in message["content"][-2:]:
            block["cache_control"] = {"type": "ephemeral"}
    return body


@pytest.mark.anyio
async def test_a_sound_request_is_refused_after_any_one_fault(ask, api, mock):
    mock.reply("Let me see.", thought="Two things.", calls=CALLS)
    await ask(say("user", "go"), *as_entries(await ask()))
    sound = ask.body
    faults = [
        (without_the_last_result, "call"),
        (replaced("b", "a"), "duplicate"),
        (replaced("b", "b" * 65), "id 'bbb"),
        (replaced("look", "lo.ok"), "name"),
        (replaced("go", ""), "blank" if api == "messages" else "empty"),
        (
            replaced("m", "other"),
            {"responses": "verified", "chat": "another"}.get(api, "signature"),
        ),
        *([(with_every_block_cached, "breakpoints")] if api == "messages" else []),
    ]

    assert post(mock, sound) is None
    for fault, words in faults:
        assert words in post(mock, fault(deepcopy(sound)))
