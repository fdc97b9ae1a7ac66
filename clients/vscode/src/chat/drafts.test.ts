import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { Drafts } from "./drafts";
import { EMPTY } from "./message";

/** Gives the drafts as each new window sees them. */
function windows(context: TestContext): () => Drafts {
  const folder = mkdtempSync(join(tmpdir(), "drafts-"));
  context.after(() => rmSync(folder, { recursive: true }));
  return () => new Drafts(folder);
}

test("a draft outlives its window, follows its key, and goes once it is sent", (context) => {
  const open = windows(context);
  const draft = { text: "a\n\u2028b", attachments: [{ type: "image" as const, url: "data:" }] };
  open().keep("new-1", draft);
  const later = open();
  assert.deepEqual(later.take("new-1", "thread"), draft);
  assert.deepEqual([later.keys(), later.take("thread")], [["thread"], draft]);
  later.keep("thread", EMPTY);
  assert.deepEqual(open().keys(), []);
});

test("two windows do not overwrite each other, and the same text counts once", (context) => {
  const open = windows(context);
  for (const text of ["from the left", "from the", "and right"]) open().keep("thread", { text });
  assert.equal(open().take("thread").text, "from the left\nand right");
});
