import assert from "node:assert/strict";
import { test } from "node:test";
import type { Thread } from "@protocol";
import { sourceFolderOf } from "./workspace";

test("a folder of a workspace is a copy of the same folder of its source", () => {
  const workspaceFork = { path: "/fork", sourcePath: "/app" };
  assert.deepEqual(
    ["/fork", "/fork/lib", "/forked"].map((cwd) =>
      sourceFolderOf({ cwd, workspaceFork } as Thread),
    ),
    ["/app", "/app/lib", undefined],
  );
});
