import assert from "node:assert/strict";
import { test } from "node:test";
import { placesOf, rangesOf } from "./edits";

test("a squash takes in no turn that was not selected", () => {
  const ranges = rangesOf([..."abcdef"], [..."fbac"]);
  assert.deepEqual(
    ranges.map((each) => each.firstTurnId + each.lastTurnId),
    ["ac", "ff"],
  );
});

test("each place that still holds a secret says how to erase it", () => {
  const snapshots = ["old", "other"].map((threadId) => ({ threadId, paths: ["a", "b"] }));
  const remains = { threadIds: ["fork"], snapshots, paths: ["/home/config.toml"] };
  assert.deepEqual(
    placesOf(remains, "old", (id) => id.toUpperCase()),
    [
      "The thread FORK: redact and delete it too",
      "The original's snapshots of a, b: they go with it and its workspace",
      "Snapshots of a, b: delete OTHER, and its workspace",
      "/home/config.toml: edit it",
    ],
  );
});
