import json
import re

from playwright.sync_api import expect

from tests.support.model import Status, closes, completed, delta, opens
from tests.support.tooling import results, will_call
from tests.vscode.projects import configure

FAILING = r"printf '\033[31m%s\033[0m' $((6 * 7)); exit 3"
PATCH = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-old\n+new\n*** End Patch"
HOSTILE = """\
<img src=x onerror="document.title='owned'"> <script>document.title='owned'</script>

[script](javascript:alert(1)) [command](command:workbench.action.quit) [app](vscode://a.b/c)
![pixel](https://example.com/pixel.png) [web](https://example.com/a) [notes](notes.txt:2)

```html
<b onclick="x()">bold</b>
```
"""


def test_a_chat_streams_stops_and_changes_its_model(site, model, open_window):
    configure(site, {"100000000": "1000"})
    configure(site, {"[analytics]": '[profiles.big]\nmodel = "big-model"\n[analytics]'})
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
    gate.set()
    chat.finishes("Use bold and")
    expect(chat.answers.locator("strong")).to_have_text("bold")
    expect(chat.answers.get_by_role("cell")).to_have_text("1")
    expect(chat.frame.get_by_role("meter")).to_have_attribute("aria-valuenow", "25")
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

    chat.box.fill("a draft")
    expect(chat.button("Send")).to_be_enabled()
    chat.box.press("Alt+ArrowUp")
    expect(chat.turns.last).to_be_focused()
    window.page.keyboard.press("Tab")
    expect(chat.button("Fork here", chat.turns.last)).to_be_focused()


def test_commands_and_patches_wait_for_approval(site, model, open_window):
    configure(site, {'"never"': '"untrusted"'})
    configure(site, {'"read-only"': '"danger-full-access"'})
    notes = site.project / "notes.txt"
    notes.write_text("old\n")
    window = open_window()
    chat = window.new_chat()
    approval = chat.frame.locator(".approval")

    will_call(model, "exec_command", {"cmd": FAILING})
    will_call(model, "exec_command", {"cmd": "touch never \u202e"})
    will_call(model, "update_plan", {"plan": [{"step": "Edit", "status": "in_progress"}]})
    will_call(model, "apply_patch", {"input": PATCH})
    gate = model.stall("Nearly")
    model.reply("All done.")
    chat.send("Work")
    expect(approval.locator("pre")).to_have_text(FAILING)
    expect(chat.box).to_be_focused()
    window.expect_tree("Work, needs approval")
    chat.button("Allow").press("Enter")
    expect(chat.frame.locator(".command .output")).to_have_text("42")
    expect(chat.frame.locator(".command .bad")).to_have_text("exit 3")

    expect(approval).to_contain_text(r"touch never \u{202e}")
    window.close_tab("Work")
    chat = window.open("Work")
    approval = chat.frame.locator(".approval")
    chat.button("Decline").click()
    expect(chat.frame.locator(".command .bad")).to_have_text(["exit 3", "declined"])

    expect(approval.locator(".diff .added")).to_have_text("+new")
    assert notes.read_text() == "old\n"
    window.photograph("approval")
    chat.button("Allow").click()
    expect(chat.answers).to_have_text("Nearly")
    expect(chat.progress.locator(".step")).to_have_text("Edit")
    chat.send("And hurry")
    gate.set()
    chat.finishes("All done.")
    expect(chat.turns.locator(".change .summary")).to_have_text("notes.txt+1−1")  # noqa: RUF001
    expect(chat.turns).to_have_count(1)
    assert model.requests[-1].conversation[-1] == "And hurry"
    assert notes.read_text() == "new\n"
    assert [path.name for path in site.project.iterdir()] == ["notes.txt"]
    assert "42" in json.dumps(results(model.requests[-1])[0])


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
    window.run("threadfork: Add Selection to Chat")
    expect(chat.box).to_have_value("notes.txt:2\n```plaintext\ntwo\n```\n")
