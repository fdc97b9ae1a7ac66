import assert from "node:assert/strict";
import { test } from "node:test";
import { clipped, nameOf, titleOf } from "./titles";

test("a fork's own name is whole for renaming, and cut as a title", () => {
  const own = "long ".repeat(20).trim();
  const fork = { name: `base (fork: ${own})`, preview: "", forkedFromId: "base" };
  assert.equal(nameOf(fork), own);
  assert.equal(titleOf(fork), `${own.slice(0, 60)}…`);
});

test("text is cut between characters, and only if it is too long", () => {
  assert.deepEqual([clipped("a\n 😀b", 3), clipped("a\n 😀b", 4)], ["a 😀…", "a 😀b"]);
});
