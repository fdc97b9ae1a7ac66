"""Sound inputs for each property to start from, and the pieces that their formats are made of."""

from pathlib import Path

THREAD_ID = "01a2ac0c-d464-7000-b6af-563330774b81"
(_PATH,) = (Path(__file__).parents[1] / "stored/v1/home").rglob(f"*{THREAD_ID}.jsonl")
_ROLLOUT = _PATH.read_bytes()

PATCHED_FILE = b"class A:\r\n    def f():\n        x\n\n    def g():\n        x"
_PATCH = b"""\
*** Begin Patch
*** Add File: new.txt
+one
*** Update File: old.py
*** Move to: new.py
@@ class A:
     def f():
-        x
+        y
@@ -6,1 +6,1 @@ def g():
-        x
*** End of File
*** Delete File: gone
*** End Patch
"""
_MESSAGES = [
    b'{"jsonrpc":"2.0","id":1,"method":"thread/list","params":{"cwd":["\\ud83d",1e3]}}\n',
    b'{"id":"a","result":{}}\r\n\n{"id":2,"error":{"message":"no"}}\n{"method":"initialized"}',
]

SAMPLES = {
    "framing": _MESSAGES,
    "json_text": _MESSAGES[:1],
    "events": [b'event: x\r\ndata: {"a":1}\r\ndata:b\r\n\r\n: ping\n\ndata: [DONE]\r\r'],
    "lines": _ROLLOUT.splitlines(keepends=True),
    "outline": [_ROLLOUT],
    "patches": [_PATCH],
    "diffs": [_PATCH],
}
TOKENS = [
    *(b"\n", b"\r", b"\r\n", b"\0", b" ", b"\xef\xbb\xbf", b"\xff", b"\xe2\x80\xa8", b"\xc2\x85"),
    *(b'"', b"\\", b"\\ud800", b"{", b"}", b"[" * 130, b"null", b"1e999", b"9" * 25, b"[]"),
    *(b'"id":', b'"seq":', b'"prev":', b'"digest":', b'"blob":"', b"data:", b"@@", b"+", b"-"),
    *(b"@@ -0,0 +1 @@\n", b"*** End of File\n", b"*** End Patch\n", b"*** Update File: f\n"),
]
