"""Also the source of the README's picture, which is `dark.png` among the screenshots."""

from playwright.sync_api import expect

from tests.support.model import completed, says
from tests.support.tooling import will_call
from tests.vscode.projects import commit_files, configure

# The last is the one that the window had.
THEMES = {
    "light": "Light Modern",
    "contrast": "Dark High Contrast",
    "contrast-light": "Light High Contrast",
    "dark": "Dark Modern",
}
SOURCE = "from functools import cache\n\n@cache\ndef price(sku):\n    return fetch(sku)\n"
CHECK = (
    "import unittest\n\nclass T(unittest.TestCase):\n    def test(self):\n        import prices\n"
)
PATCH = """\
*** Begin Patch
*** Update File: prices.py
@@
-from functools import cache
+from functools import lru_cache
 
-@cache
+@lru_cache(maxsize=4096)
 def price(sku):
*** End Patch"""  # noqa: W293
DIAGNOSIS = "`price()` is cached without a bound, so **every SKU stays in memory**."
VERDICT = """\
The cache now keeps the 4,096 most recent prices. To watch its hit rate:

```python
print("cache:", price.cache_info())  # hits, misses, size
```"""


def prepare_threads(site, model):
    commit_files(site.project, **{"prices.py": SOURCE, "test_prices.py": CHECK})
    configure(site, {"100000000": "128000", "read-only": "danger-full-access"})
    server = site.spawn()
    server.start("Write the release notes")
    server.call("thread/archive", threadId=server.start("Upgrade the linter"))
    model.script(*says(DIAGNOSIS), completed(21_000, 300))
    root = server.start("Why does the worker's memory keep growing?")
    server.call("thread/name/set", threadId=root, name="Memory leak")
    server.call("thread/archive", threadId=server.fork(root, name="No cache")["id"])
    bounded = server.fork(root, name="Bounded LRU", workspace={})["id"]
    server.fork(bounded, name="Add expiry")
    server.fork(root, name="Redis", workspace={})
    server.stop()


def colour_of(element):
    return element.evaluate("element => getComputedStyle(element).color")


def test_the_chat_follows_the_theme(site, model, open_window):
    prepare_threads(site, model)
    window = open_window(size=(1200, 732))
    chat = window.open("Bounded LRU")
    will_call(model, "apply_patch", {"input": PATCH})
    will_call(model, "exec_command", {"cmd": "python3 -m unittest"})
    model.script(*says(VERDICT, "verdict"), completed(31_000, 400))
    chat.say("Bound the cache, and run the tests.", "4,096")

    workbench, seen = window.page.locator(".monaco-workbench"), set()
    for name, theme in THEMES.items():
        window.run("Preferences: Color Theme")
        window.pick(theme)
        expect(chat.frame.locator("body")).to_have_attribute("data-vscode-theme-name", theme)
        expect(chat.answers.last).to_have_css("color", colour_of(workbench))
        seen.add(colour_of(workbench))
        window.page.mouse.move(0, 0)
        window.photograph(name)
    assert len(seen) == len(THEMES)
