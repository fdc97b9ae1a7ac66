from contextlib import closing

from playwright.sync_api import expect

from tests.vscode.code_server import PATIENCE
from threadfork.history.items import AgentMessage, Text, UserMessage
from threadfork.history.records import Header, ItemDone, NewRecord, TurnEnded, TurnStarted
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.store.store import Store

TURNS, PAGE, MOST_SHOWN = 10_000, 20, 80


def store_long_thread(site):
    thread_id, drafts = new_id(), []
    settings = Settings(model="mock-model", provider="mock", cwd=str(site.project))
    for number in range(TURNS):
        items = UserMessage(new_id(), (Text(str(number)),)), AgentMessage(new_id(), "An answer.")
        bodies = TurnStarted(), *(ItemDone(i, now_ms()) for i in items), TurnEnded("completed")
        turn_id = new_id()
        drafts += [NewRecord(body, turn_id) for body in bodies]
    with closing(Store(site.home)) as store:
        header = Header(thread_id, thread_id, now_ms(), settings_to_json(settings))
        store.start(header, ephemeral=False)
        store.append(thread_id, drafts, durable=True)


def scroll_to_more(chat, edge):
    """Scroll to an edge, and wait for its page. What was on screen there must stay in place."""
    shift = chat.frame.locator("main").evaluate(
        """(main, [edge, patience]) => new Promise((resolve, reject) => {
            const outermost = () => [...main.querySelectorAll(".turn")].at(edge);
            const turn = outermost();
            main.scrollTop = edge ? main.scrollHeight : 0;
            const top = turn.getBoundingClientRect().top;
            new MutationObserver(() => {
                if (outermost() !== turn) resolve(turn.getBoundingClientRect().top - top);
            }).observe(main, { childList: true, subtree: true });
            setTimeout(() => reject(new Error("no page came")), patience);
        })""",
        [edge, PATIENCE * 1000],
    )
    assert abs(shift) < 2
    shown = [int(text) for text in chat.prompts.all_text_contents()]
    assert shown == list(range(shown[0], shown[-1] + 1))
    assert len(shown) <= MOST_SHOWN
    return shown


def test_a_fork_of_ten_thousand_turns_is_read_a_few_pages_at_a_time(site, open_window):
    store_long_thread(site)
    window = open_window()
    window.choose("0", "Fork")
    window.enter("long")
    chat = window.chat("long")
    expect(chat.prompts).to_have_text([str(n) for n in range(TURNS - PAGE, TURNS)])
    expect(chat.frame.locator(".fork-point")).to_be_in_viewport()

    for _ in range(6):
        shown = scroll_to_more(chat, 0)
    assert shown[0] == TURNS - 7 * PAGE
    expect(chat.frame.locator(".inherited")).to_have_count(len(shown))
    expect(chat.frame.locator(".fork-point")).to_have_count(0)
    assert scroll_to_more(chat, -1)[-1] > shown[-1]

    chat.frame.locator("main").press("Home")
    expect(chat.prompts).to_have_text([str(n) for n in range(PAGE)])
    assert scroll_to_more(chat, -1) == list(range(2 * PAGE))

    chat.say("the end")
    expect(chat.prompts.nth(-2)).to_have_text(str(TURNS - 1))
    expect(chat.answers.last).to_be_in_viewport()
    expect(chat.frame.locator(".turn:not(.inherited) .prompt")).to_have_text(["the end"])
