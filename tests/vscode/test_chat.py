import json
import re

from playwright.sync_api import expect

from tests.support.model import Status, closes, completed, delta, opens, says
from tests.support.tooling import call, results, will_call
from tests.vscode.projects import configure

FAILING = r"printf '\033[31m%s\033[0m' $((6 * 7)); exit 3"
PATCH = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-old\n+new\n*** End Patch"
# Presses Allow in the first moment of the next card, as the second half of a double click may.
PRESS_TOO_SOON = """dock => {
    const old = dock.querySelector(".approval");
    new MutationObserver((_, observer) => {
        const card = dock.querySelector(".approval");
        if (!card || card === old) return;
        observer.disconnect();
        card.querySelector(".primary").click();
    }).observe(dock, { childList: true, subtree: true });
}"""
HOSTILE = """\
<img src=x onerror="document.title='owned'"> <script>document.title='owned'</script>

[script](javascript:alert(1)) [command](command:workbench.action.quit) [app](vscode://a.b/c)
![pixel](https://example.com/pixel.png) [web](https://example.com/a) [notes](notes.txt:2)

- [x] Read `notes.txt:1`
- [ ] Write absent.txt

```html
<b onclick="x()">bold</b>
```
"""


def test_a_chat_streams_stops_and_changes_its_model(site, model, open_window):
    configure(site, {"100000000": "1000"})
    configure(site, {"[analytics]": '[profiles.big]\nmodel = "big-model"\n[analytics]'})
    site.configure("[models.mock-model]\ninput_price = 1000\noutput_price = 2000\n")
    window = open_window()
    expect(window.side_bar).to_contain_text("This folder has no threads yet.")
    chat = window.new_chat()

    gate, first, rest = model.gate(), "# Plan\n\nUse **bold", "** and\n\n| a |\n|--:|\n| 1 |"
    model.script(opens(), delta(first), gate, delta(rest), closes(first + rest), completed(240, 10))
    expect(chat.box).to_be_focused()
    window.page.keyboard.type("Hello")
    window.page.keyboard.press("Shift+Enter")
    window.page.keyboard.type("there")
    window.page.keyboard.press("Enter")
    expect(chat.answers.get_by_role("heading")).to_have_text("Plan")
    window.expect_tree("Hello there, running")
    expect(chat.progress.locator("time")).to_have_text(re.compile(r"\d+:\d\d"))
    window.close_tab("Hello there")
    chat = window.open("Hello there")
    expect(chat.answers).to_contain_text("Use **bold")
    gate.set()
    chat.finishes("Use bold and")
    expect(chat.answers.locator("strong")).to_have_text("bold")
    expect(chat.answers.get_by_role("cell")).to_have_text("1")
    expect(chat.frame.get_by_role("meter")).to_have_attribute("aria-valuenow", "25")
    expect(chat.turns.locator("footer")).to_contain_text("250 tokens · $0.26")
    assert model.requests[0].conversation == ["Hello\nthere"]
    window.expect_tree("Hello there")

    picker = chat.frame.get_by_role("combobox", name="Model")
    picker.select_option("big-model")
    model.reply("Thought through.", thought="First the gist\n\nThen the detail")
    chat.say("Think", "Thought through.")
    chat.button("First the gist").press("Enter")
    expect(chat.frame.locator(".reasoning")).to_contain_text("Then the detail")
    picker.select_option(label="Other…")
    window.enter("unlisted-model")
    expect(picker).to_have_value("unlisted-model")

    stops = {"by mouse": chat.button("Stop").click, "by key": lambda: chat.box.press("Escape")}
    for how, stop in stops.items():
        model.stall(how)
        chat.send("Go on")
        expect(chat.answers.last).to_have_text(how)
        stop()
        expect(chat.turns.last).to_contain_text("Stopped")
        expect(chat.progress).to_be_empty()
    used = [seen.body["model"] for seen in model.requests]
    assert used == ["mock-model", "big-model", "unlisted-model", "unlisted-model"]

    model.script(Status(400, {"error": {"message": "no such model"}}))
    chat.send("Fail")
    expect(chat.turns.last.get_by_role("alert")).to_contain_text("no such model")
    window.expect_tree("Hello there, failed")
    gate, lines = model.gate(), "\n\n".join(map(str, range(60)))
    model.reply(lines, thought="Once more", cut=6, then=[gate, *says(lines), completed()])
    chat.button("Retry").click()
    chat.button("Once more").click()
    gate.set()
    chat.finishes("59")
    expect(chat.turns.last.locator("footer")).to_be_in_viewport()
    assert model.requests[-1].conversation == model.requests[-2].conversation

    chat.box.fill("a draft")
    expect(chat.button("Send")).to_be_enabled()
    chat.box.press("Alt+ArrowUp")
    expect(chat.turns.last).to_be_focused()
    window.page.keyboard.press("Tab")
    expect(chat.button("Once more")).to_be_focused()


def test_commands_and_patches_wait_for_approval(site, model, open_window):
    configure(site, {'"never"': '"untrusted"'})
    configure(site, {'"read-only"': '"danger-full-access"'})
    notes = site.project / "notes.txt"
    notes.write_text("old\n")
    window = open_window(size=(1000, 560))
    chat = window.new_chat()
    approval = chat.frame.locator(".approval")

    will_call(model, "exec_command", {"cmd": FAILING})
    will_call(model, "exec_command", {"cmd": "touch never \u202e"})
    next_step = model.gate()
    misfit = {"input": PATCH.replace("-old", "-absent")}
    model.script(next_step, call("apply_patch", misfit, "misfit"), completed())
    will_call(model, "update_plan", {"plan": [{"step": "Edit", "status": "in_progress"}]})
    will_call(model, "apply_patch", {"input": PATCH})
    gate = model.stall("Nearly")
    model.reply("All done.")
    chat.send("Work")
    expect(approval.locator("pre")).to_have_text(FAILING)
    expect(chat.box).to_be_focused()
    window.expect_tree("Work, needs approval")
    chat.frame.locator(".dock").evaluate(PRESS_TOO_SOON)
    expect(chat.button("Allow")).to_be_enabled()
    chat.button("Allow").press("Enter")
    expect(chat.frame.locator(".command .output")).to_have_text("42")
    expect(chat.frame.locator(".command .bad")).to_have_text("exit 3")

    expect(approval).to_contain_text(r"touch never \u{202e}")
    chat.button("Decline").click()
    expect(chat.frame.locator(".command .bad")).to_have_text(["exit 3", "declined"])
    window.close_tab("Work")
    next_step.set()
    window.accept("Show", '"Work" needs your approval')
    chat = window.chat("Work")
    approval = chat.frame.locator(".approval")
    expect(chat.turns.locator(".why")).to_contain_text("absent")

    chat.box.fill("a long draft\n" * 30)
    for part in (approval.get_by_text("+new"), chat.button("Allow"), chat.button("Decline")):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert notes.read_text() == "old\n"
    window.photograph("approval")
    chat.button("Allow").click()
    expect(chat.answers).to_have_text("Nearly")
    expect(chat.progress.locator(".step")).to_have_text("Edit")
    chat.send("And hurry")
    expect(chat.prompts).to_have_text(["Work", "And hurry"])
    window.photograph("steering")
    gate.set()
    chat.finishes("All done.")
    expect(chat.turns.locator(".change .summary").last).to_have_text("notes.txt+1−1")  # noqa: RUF001
    expect(chat.turns).to_have_count(1)
    assert model.requests[-1].conversation[-1] == "And hurry"
    assert notes.read_text() == "new\n"
    assert [path.name for path in site.project.iterdir()] == ["notes.txt"]
    assert "42" in json.dumps(results(model.requests[-1])[0])

    will_call(
        model, "exec_command", {"cmd": "echo begun; tail -f /dev/null", "yield_time_ms": 10**6}
    )
    chat.send("Wait")
    chat.button("Allow").click()
    expect(chat.turns.last.locator(".output")).to_contain_text("begun")
    chat.box.press("Escape")
    expect(chat.turns.last.locator(".bad")).to_have_text("stopped")

    options = [{"label": "SQL", "description": "Fast"}]
    question = {"id": "store", "header": "Store", "question": "Where?", "options": options}
    will_call(model, "request_user_input", {"questions": [question]}, "asking")
    model.reply("<proposed_plan>\nUse SQL\n</proposed_plan>")
    expect(chat.progress).to_be_empty()
    chat.button("Plan mode").click()
    chat.send("Plan it")
    approval.get_by_role("radio").check()
    window.photograph("question")
    chat.button("Answer").click()
    chat.button("Carry out the plan").click()
    chat.finishes("re: Carry out the plan.")
    assert "SQL" in json.dumps(results(model.requests[-1])[-1])
    expect(chat.button("Plan mode")).to_have_attribute("aria-pressed", "false")


def test_stored_text_is_never_markup(site, model, server, open_window):
    (site.project / "notes.txt").write_text("one\ntwo\n")
    title = "<i>x</i> $(zap) [y](command:z)"
    model.reply(HOSTILE)
    server.call("thread/name/set", threadId=server.start("<u>mine</u>"), name=title)
    window = open_window()
    chat = window.open(title)

    expect(chat.prompts).to_have_text("<u>mine</u>")
    expect(chat.answers).to_contain_text("<script>document.title='owned'</script>")
    expect(chat.answers.locator("pre")).to_have_text('<b onclick="x()">bold</b>')
    expect(chat.frame.locator("#chat").locator("img, script, b, i, u")).to_have_count(0)
    links = chat.answers.locator("a").evaluate_all("all => all.map(a => a.href)")
    assert links == ["https://example.com/pixel.png", "https://example.com/a"]
    assert [box.is_checked() for box in chat.answers.get_by_role("checkbox").all()] == [True, False]
    expect(chat.answers.locator("li .link")).to_have_text(["notes.txt:1"])

    refused = chat.answers.evaluate("""answer => new Promise(resolve => {
        const broken = new Set();
        addEventListener("securitypolicyviolation", event => {
            if (broken.add(event.effectiveDirective).size === 2) resolve([...broken].sort());
        });
        new Image().src = location.origin + "/pixel.png";
        try { answer.innerHTML = "<b>x</b>"; resolve("parsed"); } catch {}
    })""")
    assert refused == ["img-src", "require-trusted-types-for"]

    chat.button("notes").click()
    expect(window.page.locator(".statusbar")).to_contain_text(re.compile(r"Ln 2, Col 1"))
    window.page.keyboard.press("Shift+End")
    chat.button("notes.txt:2").click()
    expect(chat.box).to_have_value("notes.txt:2\n```plaintext\ntwo\n```\n")
