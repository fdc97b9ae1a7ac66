"""What vendors' errors mean. The wordings are from their docs and from public bug reports."""

import json

import pytest

from threadfork.agent.response import wait_before_retry
from threadfork.config.providers import ProviderConfig
from threadfork.models.endpoint import endpoint_for
from threadfork.models.refusals import http_error, stream_error, window_named

ENDPOINT = endpoint_for("p", ProviderConfig(base_url="http://127.0.0.1:1/v1"))
WORDINGS = {
    "context_window": """
        Your input exceeds the context window of this model.
        prompt is too long: 213462 tokens > 200000 maximum
        Input is too long for requested model.
        The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)
        This model's maximum prompt length is 131072 but the request contains 537812 tokens
        Please reduce the length of the messages or completion.
        maximum context length is 8192 tokens (7000 of text input, 1500 of image input)
        the request exceeds the available context size, try increasing it
        tokens to keep from the initial prompt is greater than the context length
        prompt token count of 140000 exceeds the limit of 128000
        Your request exceeded model token limit: 262144
        Input tokens exceed the configured limit of 272000 tokens.
        Range of input length should be [1, 129024]
        Prompt exceeds max length
        Input length 9000 exceeds the maximum allowed input length of 8000 tokens
        Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096
        The decoder prompt (length 9000) is longer than the maximum model length of 8192
        Request too large for gpt-4o on tokens per min (TPM): Limit 30000, see rate-limits
        Context size has been exceeded.
        max_tokens must be at least 1, got -1234.
        Invalid 'input': array too long. Expected an array with maximum length 16384
        Invalid request: total message size 5943865 exceeds limit 2097152
        the input token count is 1200000 but model only supports up to 1048576
        Request Entity Too Large""",
    "rate_limit": """
        ThrottlingException: Too many tokens, please wait before trying again.
        Tokens per minute limit exceeded - too many tokens processed.
        Rate limit reached: 30000 input tokens per minute. Reduce the prompt length.""",
    "quota": """
        Insufficient Balance
        Too many tokens per day, please wait before trying again.
        Key limit exceeded (total limit).
        Budget has been exceeded! Current cost: 10.1, Max budget: 10.0
        You have reached your specified API usage limits.""",
    "no_vision": """
        No endpoints found that support image input
        this model does not support image input
        unknown variant `image_url`, expected `text`
        Invalid content type. image_url is only supported by certain models.
        image input is not supported - hint: you may need to provide the mmproj
        qwen3 is not a multimodal model
        messages[1].content must be a string""",
    "reasoning": """
        The encrypted content gAAA could not be verified.
        messages.1.content.0: Invalid `signature` in `thinking` block
        Corrupted thought signature.""",
    "no_tools": "registry.ollama.ai/library/gemma:latest does not support tools",
    "policy": """
        misalignment_policy_violation
        bio_policy
        Invalid prompt: your prompt was flagged as potentially violating our usage policy.""",
    "refused": "Output blocked by content filtering policy",
    "unauthorized": "Incorrect API key provided",
    "not_found": "foo is not a valid model ID",
    "tool": "Invalid schema for function 'get_rate_limit': array schema missing items",
    "image": """
        image_too_large
        failed_to_download_image
        Failed to load image or audio file
        does not support image format webp""",
    "bad_request": """
        data_residency_mismatch
        Jinja Exception: Conversation roles must alternate
        `max_tokens` must be less than or equal to `8192`, the maximum for the `context_window`""",
}


def refused(status, error, **headers):
    return http_error(ENDPOINT, status, json.dumps(error).encode(), headers)


@pytest.mark.parametrize("kind", WORDINGS)
def test_a_wording_means_the_same_under_any_status_and_in_a_stream(kind):
    for line in WORDINGS[kind].strip().splitlines():
        error = {"error": {"message": line.strip()}}
        found = [stream_error(ENDPOINT, error), *(refused(code, error) for code in (400, 403, 500))]
        assert {each.failure.kind for each in found} == {kind}, line
        assert all(bool(each.retry) == (kind == "rate_limit") for each in found)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (413, "<html>", "context_window"),
        (400, "image dimensions exceed max allowed size: 8000 pixels", "image"),
        (400, "image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes", "image"),
        (
            400,
            "max_tokens: 64000 > 8192, the maximum allowed number of output tokens",
            "bad_request",
        ),
        (422, {"detail": [{"msg": "Field required", "input": "my context window"}]}, "bad_request"),
        (429, "You exceeded your current quota", "rate_limit"),
        (429, {"error": {"code": "insufficient_quota"}}, "quota"),
        (500, "the image service broke", "server"),
        (429, "Your request frequency does not comply with the Fair Usage Policy", "rate_limit"),
        (429, "Token limit exceeded", "rate_limit"),
        (402, "Prompt tokens limit exceeded: 230799 > 91442", "quota"),
        (400, "Token limit exceeded", "context_window"),
        (500, "could not check the token limit", "server"),
        (500, "failed to allocate a buffer for context size 131072", "server"),
        (503, "the content filter is unavailable", "overloaded"),
        (502, "<html>Bad gateway. See our usage policy", "server"),
        (403, "<!DOCTYPE html>Why have I been blocked?", "bad_request"),
    ],
)
def test_the_status_decides_where_the_words_do_not(status, error, kind):
    assert refused(status, error).failure.kind == kind


@pytest.mark.parametrize(
    ("error", "headers", "seconds"),
    [
        ("Please try again in 11.054s. Visit us.", {}, 11.054),
        ("Please try again in 1m2s", {}, 62),
        ("Please try again in 250ms.", {}, 0.25),
        ("Please retry after 20 seconds.", {}, 20),
        ("Please wait 42 seconds before retrying.", {}, 42),
        ([{"error": {"message": "Slow.", "details": [{"retryDelay": "20s"}]}}], {}, 20),
        ("", {"retry-after": "61"}, 61),
        ("", {"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
    ],
)
def test_the_wait_is_read_wherever_it_is_given(error, headers, seconds):
    refusal = refused(429, error, **headers)

    assert wait_before_retry(refusal, 1, patient=True) == pytest.approx(seconds)
    assert "{" not in refusal.failure.message


@pytest.mark.parametrize(("status", "said"), [(429, ""), (529, ""), (429, "Try again in 20ms.")])
def test_the_usual_retries_outlast_a_minute_unless_another_model_can_take_over(status, said):
    def total(patient):
        tries = range(1, ProviderConfig().request_max_retries + 1)
        return sum(wait_before_retry(refused(status, said), n, patient=patient) for n in tries)

    assert total(patient=False) < 5 < 60 < total(patient=True)


def test_an_overflow_may_name_the_window():
    said = [
        "maximum context length is 8192 tokens",
        "prompt is too long: 9000 tokens > 8192 maximum",
    ]

    assert [window_named(refused(400, each)) for each in said] == [8192, 8192]


def test_a_web_page_is_shown_by_its_title():
    refusal = refused(403, "<html><title>Blocked</title><p>Why?</p>")

    assert refusal.failure.message.endswith("HTTP 403: Blocked.")
