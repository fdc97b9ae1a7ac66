import assert from "node:assert/strict";
import { test } from "node:test";
import type { Thread } from "@protocol";
import type { Call } from "../server/connection";
import { type Listing, withThread } from "./listing";

const thread = (id: string, cwd: string, type = "idle") =>
  ({ id, cwd, status: { type } }) as Thread;

const listing: Listing = {
  entries: [{ thread: thread("known", "/p"), archived: false, parentId: null }],
  more: true,
  places: ["/p"],
};

/** The rows after a change to this thread, and the requests that it cost. */
async function afterChangeTo(changed: Thread) {
  const asked: string[] = [];
  const call = (async (method: string, params: Record<string, unknown>) => {
    asked.push(`${method} ${params.threadId ?? params.includedThreadIds}`);
    return { thread: changed, data: params.archived ? [] : [changed] };
  }) as Call;
  const { entries } = await withThread(call, listing, changed.id);
  return { rows: entries.map((each) => `${each.thread.id} ${each.thread.status.type}`), asked };
}

test("a change of status reads that thread, and lists no other", async () => {
  assert.deepEqual(await afterChangeTo(thread("known", "/p", "active")), {
    rows: ["known active"],
    asked: ["thread/read known"],
  });
  const below = await afterChangeTo(thread("old", "/p/lib", "active"));
  assert.deepEqual(below.rows, ["known idle", "old active"]);
  assert.deepEqual([...new Set(below.asked)], ["thread/read old", "thread/list old"]);
  assert.deepEqual((await afterChangeTo(thread("beside", "/p2"))).rows, ["known idle"]);
});
