import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, looksLikePath, mayBePath, pathFrom, piecesOf } from "./paths";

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

test("quoted code may name a file with spaces or brackets, but none on another host", () => {
  const paths = ["docs é/read me.md:2", "app/(shop)/[id]/page.tsx"];
  assert.deepEqual([...paths, "//host/a.py", "https://a.b/c", "word"].filter(mayBePath), paths);
});

test("a path is shortened only by a folder that holds it", () => {
  const paths = ["/fork/a.py", "/app/src/a.py", "/apple/a.py"];
  assert.deepEqual(
    paths.map((path) => pathFrom(["/fork", "/app"], path)),
    ["a.py", "src/a.py", "/apple/a.py"],
  );
});
