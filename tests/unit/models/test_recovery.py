"""A refused request is mended and sent again, what worked is remembered, and the user is told."""

import re
from base64 import b64decode, b64encode
from io import BytesIO

import pytest
from PIL import Image as Pillow

from tests.support.apis import LOOK, as_entries, say
from tests.support.chat_model import DONE, chunk, fragment
from tests.support.model import Status
from threadfork.history.items import Image, Message, Text, ToolCall, ToolResult
from threadfork.models.images import within
from threadfork.models.model import ModelError, ToolSpec

pytestmark = pytest.mark.anyio

GO, SEEN = say("user", "go"), say("assistant", "seen")


def refusal(message, status=400):
    return Status(status, {"error": {"message": message}})


def picture(width, height=2, kind="png", mode="RGB", **options):
    Pillow.new(mode, (width, height)).save(buffer := BytesIO(), kind, **options)
    return Image(f"image/{kind}", b64encode(buffer.getvalue()).decode())


def shows(image):
    return Message("user", (image,))


def widths(ask):
    found = re.findall(r"(?:base64,|'data': ')([\w+/=]+)", str(ask.body))
    return [Pillow.open(BytesIO(b64decode(data))).width for data in found]


@pytest.mark.parametrize("how", ["words", "413", "stream", "error line", "no stream"])
async def test_a_long_request_loses_its_oldest_images_for_good(ask, mock, how):
    entries = [shows(picture(1)), SEEN, shows(picture(2)), SEEN, shows(picture(3))]
    error = {"type": "error", "error": {"message": "prompt is too long"}}
    ways = {"words": Status(400, error), "413": Status(413), "no stream": Status(200, error)}
    ways |= {"stream": error, "error line": b'error: {"message": "prompt is too long"}\n\n'}
    mock.script(ways[how])

    await ask(*entries)
    assert (widths(ask), "left out" in ask.notices) == ([2, 3], True)
    await ask(*entries, SEEN, GO)
    assert (widths(ask), len(mock.requests)) == ([2, 3], 3)


async def test_a_mend_that_did_not_help_is_not_kept(ask, mock):
    entries = [shows(picture(1)), SEEN, GO]
    for _ in range(2):
        mock.script(refusal("prompt is too long"))
    with pytest.raises(ModelError):
        await ask(*entries)

    await ask(*entries)

    assert widths(ask) == [1]


async def test_an_image_past_the_limits_is_scaled_down_before_it_is_sent(ask, mock):
    await ask(shows(picture(9000)), SEEN, shows(picture(3000)))

    assert (widths(ask), len(mock.requests)) == ([2000, 3000], 1)
    assert "scaled down" in ask.notices


async def test_claude_gets_many_images_smaller(ask):
    await ask(*[shows(picture(3000))] * 21, model="claude-opus-5")

    assert widths(ask) == [2000] * 21


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("png", "P"),
        ("png", "1"),
        ("png", "LA"),
        ("png", "I;16"),
        ("jpeg", "CMYK"),
        ("gif", "P"),
        ("webp", "RGBA"),
        ("mpo", "RGB"),
    ],
)
def test_every_accepted_format_can_be_scaled(kind, mode):
    more = {"save_all": True, "append_images": [Pillow.new(mode, (9, 9))]} if kind == "mpo" else {}

    scaled = within(picture(400, 40, kind, mode, **more), 100, 10**6)

    opened = Pillow.open(BytesIO(b64decode(scaled.data)))
    assert (opened.size, opened.get_format_mimetype()) == ((100, 10), scaled.media_type)
    assert scaled.media_type in ("image/png", "image/jpeg")


async def test_an_image_whose_size_is_refused_is_made_smaller(ask, mock):
    mock.script(refusal("image dimensions exceed the limit"))

    await ask(shows(picture(3000)))

    assert widths(ask) == [1024]


async def test_only_the_broken_image_is_left_out(ask, mock):
    mock.script(refusal("Could not process image"))

    await ask(shows(Image("image/png", "AAAA")), SEEN, shows(picture(3)))

    assert widths(ask) == [3]


async def test_a_model_that_cannot_see_is_given_notes(ask, mock):
    mock.script(refusal("No endpoints found that support image input", 404))
    for model in ("unknown", "unknown", "deepseek-v4-pro"):
        await ask(shows(picture(1)), model=model)
        assert (widths(ask), "cannot see" in str(ask.body)) == ([], True)
        assert "cannot see" in ask.notices
    assert len(mock.requests) == 4


async def test_reasoning_of_another_account_is_left_out_and_new_reasoning_is_kept(ask, mock):
    mock.reply(thought="foreign", calls=[("a", "look", "{}")])
    entries = [GO, *as_entries(await ask()), ToolResult("a", ())]
    mock.script(refusal("The encrypted content gAAA could not be verified."))
    mock.reply(thought="native", calls=[("b", "look", "{}")])

    await ask(*entries, *as_entries(await ask(*entries)))

    assert ("foreign" in str(ask.body), "native" in str(ask.body)) == (False, True)
    assert len(mock.requests) == 4


@pytest.mark.parametrize("is_window_known", [True, False])
async def test_one_huge_text_keeps_its_start_and_its_end(ask, mock, is_window_known):
    huge = Text(f"START{'é' * 50_000}END")
    if is_window_known:
        ask.settings = {"model_context_window": 8192}
    else:
        mock.script(refusal("This model's maximum context length is 8192 tokens."))

    await ask(GO, ToolCall("a", "look", "{}"), ToolResult("a", (huge,)))

    assert re.search(r"STARTé+.{2}\[left out: \d+ bytes.*é+END", str(ask.body))
    assert str(ask.body).count("é") <= 8192
    assert "too long" in ask.notices


async def test_texts_of_a_like_size_are_cut_only_when_a_compaction_cannot_help(ask, mock):
    entries = [say("user", "a" * 20_000), SEEN, say("user", "b" * 30_000)]
    for _ in range(2):
        mock.script(refusal("prompt is too long"))
    with pytest.raises(ModelError):
        await ask(*entries)

    ask.last_resort = True
    await ask(*entries)

    assert "b" * 10_000 not in str(ask.body)


@pytest.mark.parametrize(
    ("said", "then"),
    [
        ("max_tokens: 30000 > 8192, which is the maximum allowed number of output tokens", 8192),
        ("input length and `max_tokens` exceed context limit: 188240 + 30000 > 200000", 4096),
    ],
)
async def test_a_limit_on_the_output_is_lowered(ask, mock, said, then):
    ask.table = {"max_output_tokens": 30_000}
    mock.script(refusal(said))

    await ask()

    assert then in (ask.body.get("max_tokens"), ask.body.get("max_output_tokens"))


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_a_refused_key_stays_out_of_later_turns(ask, mock):
    mock.script(refusal('Unknown name "prompt_cache_key": Cannot find field.'))

    for _ in range(3):
        await ask()

    assert ["prompt_cache_key" in seen.body for seen in mock.requests] == [True] + [False] * 3


@pytest.mark.parametrize("api", ["responses"])
async def test_an_effort_becomes_the_nearest_that_the_model_takes(ask, mock):
    mock.script(refusal("Unsupported value: 'xhigh'. The effort must be 'low' or 'high'."))
    for model, asked, sent in [
        ("unknown", "ultra", {"effort": "high"}),
        ("gpt-6.1-sol", "ultra", {"effort": "xhigh"}),
        ("gpt-6.1-sol", "none", {"effort": "low"}),
        ("gpt-5", "max", {"effort": "high"}),
        ("gpt-4.1", "high", None),
    ]:
        await ask(model=model, effort=asked)
        assert (ask.body.get("reasoning"), f"`{asked}`" in ask.notices) == (sent, True)


async def test_a_model_without_tools_still_answers(ask, mock):
    mock.script(refusal("gemma does not support tools"))

    await ask()

    assert ("tools" in ask.body, "tools were left out" in ask.notices) == (False, True)


@pytest.mark.parametrize(
    "said",
    [
        "Invalid schema for function 'make_Image': array schema missing items.",
        "tools.1.custom.input_schema: JSON schema is invalid",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters: missing field",
        "Unable to submit request because make_Image functionDeclaration has no type",
    ],
)
async def test_only_the_tool_whose_schema_is_refused_is_left_out(ask, mock, said):
    mock.script(refusal(said))

    await ask(tools=[LOOK, ToolSpec("make_Image", "Draws.", {})])

    assert ("look" in str(ask.body), "make_Image" in str(ask.body)) == (True, False)
    assert "`make_Image` was left out" in ask.notices


@pytest.mark.parametrize("api", ["messages"])
async def test_tools_are_not_deferred_where_that_is_refused(ask, mock):
    mock.script(refusal("tools.1.custom.defer_loading: Extra inputs are not permitted"))

    await ask(tools=[ToolSpec("search", "Finds.", {}, [LOOK])], model="claude-opus-5")

    assert [tool["name"] for tool in ask.body["tools"]] == ["search"]


@pytest.mark.parametrize("said", ["Unsupported MIME type: image/gif", "too much media: 2 images"])
async def test_a_new_image_is_not_blamed_for_an_old_one(ask, mock, said):
    mock.script(refusal(said))

    await ask(shows(picture(1, kind="gif")), SEEN, shows(picture(3)))

    assert widths(ask) == [3]


@pytest.mark.parametrize("api", ["responses"])
async def test_encrypted_reasoning_is_not_asked_of_a_model_that_has_none(ask, mock):
    mock.script(refusal("Encrypted content is not supported with this model."))

    await ask(effort="high")

    assert "include" not in ask.body


@pytest.mark.parametrize("api", ["chat"])
async def test_a_refused_effort_does_not_switch_reasoning_off(ask, mock):
    mock.script(refusal("`reasoning_effort` must be one of `none` or `default`"))

    await ask(effort="high")

    assert "reasoning_effort" not in ask.body


@pytest.mark.parametrize("api", ["chat"])
async def test_a_calls_reasoning_goes_back_as_the_server_asks(ask, mock):
    mock.script(chunk(reasoning="hm"), fragment(0, "a", "look", "{}"), DONE)
    entries = [GO, *as_entries(await ask()), ToolResult("a", ())]
    mock.script(refusal("'messages.2' : property 'reasoning' is unsupported"))
    await ask(*entries)
    assert "hm" not in ask.body["messages"][2].values()

    mock.script(refusal("The `reasoning_content` in the thinking mode must be passed back."))
    await ask(GO, ToolCall("a", "look", "{}"), ToolResult("a", ()))
    assert ask.body["messages"][2]["reasoning_content"] == " "
