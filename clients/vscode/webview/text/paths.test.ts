import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, looksLikePath, piecesOf } from "./paths";

test("a link names a local file, or none", () => {
  const files = {
    "a.py:3": "a.py:3",
    "src/a%20b.py#L3-L9": "src/a b.py#L3-L9",
    "file:///p/a.py:3-9": "/p/a.py:3-9",
    "README.md#install": "README.md",
    "100%.txt": "100%.txt",
  };
  for (const [address, path] of Object.entries(files)) assert.equal(fileOf(address), path);
  for (const other of ["command:quit", "file://host/a", "//host/a", "%2F%2Fhost/a", "#top"]) {
    assert.equal(fileOf(other), undefined);
  }
});

test("paths are found in prose, which keeps all its text", () => {
  const text = "See src/é.py:12, (setup.cfg) and ./bin/run. Not 3.14 or words: end.";
  assert.equal(piecesOf(text).join(""), text);
  assert.deepEqual(piecesOf(text).filter(looksLikePath), ["src/é.py:12", "setup.cfg", "./bin/run"]);
});
