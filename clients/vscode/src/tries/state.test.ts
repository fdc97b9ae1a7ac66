import assert from "node:assert/strict";
import { test } from "node:test";
import type { Comparison } from "@protocol";
import { inOrder, outcomeOf, parseTries, resultOf } from "./state";

const comparison = {
  status: "running",
  check: "make",
  winnerId: null,
  tries: [
    { threadId: "a", name: "try-1", rank: 3, status: "completed", passed: false, exitCode: 2 },
    { threadId: "b", name: "try-2", rank: 1, status: "completed", passed: true },
    { threadId: "c", name: "try-3", rank: 2, status: "checking", passed: null },
  ],
} as Comparison;

test("tries keep their places while they run, and are ranked afterwards", () => {
  const shown = (changes: Partial<Comparison>) => {
    const changed = { ...comparison, ...changes };
    return [outcomeOf(changed), ...inOrder(changed).map((each) => resultOf(each)[1])].join("; ");
  };
  assert.equal(shown({}), "2 of 3 ended; failed the check (exit 2); passed; checking");
  assert.match(shown({ status: "completed" }), /^No winner; passed; checking; failed/);
  assert.match(shown({ status: "completed", winnerId: "b", merge: "conflict" }), /not be merged/);
});

test("tries are a number or some models", () => {
  assert.deepEqual(parseTries(" 4 "), { forks: 4 });
  assert.deepEqual(parseTries("o3, qwen3:8b"), {
    models: [{ model: "o3" }, { model: "qwen3:8b" }],
  });
  for (const text of ["", "0", "-1", "2.5", "17", "2 3", "2 o3"]) {
    assert.equal(parseTries(text), undefined, text);
  }
});
