import assert from "node:assert/strict";
import { test } from "node:test";
import type { ServerNotification, Thread, WorkspaceFork } from "@protocol";
import type { Approval } from "../chat/bridge";
import { arrange } from "../threads/families";
import { OpenApprovals } from "./family";

function entry(id: string, parentId: string | null, isAgent: boolean) {
  const parentThreadId = isAgent ? parentId : null;
  const thread = { id, name: id, parentThreadId, status: { type: "active" } } as Thread;
  return { thread, archived: false, parentId };
}

test("a chat gets the approvals of its own sub-agents, each with its patch", () => {
  const { members } = arrange([
    entry("top", null, false),
    entry("child", "top", true),
    entry("grandchild", "child", true),
    entry("fork", "top", false),
    entry("other", "fork", true),
  ]);
  const open = new OpenApprovals();
  const hear = (method: string, params: object) =>
    open.hear({ method, params } as ServerNotification);
  for (const [id, threadId] of ["top", "grandchild", "other"].entries()) {
    hear("item/started", { threadId, item: { id: "same", type: "fileChange", error: threadId } });
    open.add({ id, params: { threadId } } as Approval);
  }
  const shown = () => {
    const { agents, approvals } = open.below(members.get("top"));
    const patches = agents.map(({ id, patches }) => [id, ...patches.map(({ error }) => error)]);
    return { patches, asked: approvals.map(({ id }) => id) };
  };
  assert.deepEqual(shown(), { patches: [["child"], ["grandchild", "grandchild"]], asked: [1] });
  hear("serverRequest/resolved", { requestId: 1 });
  assert.deepEqual(shown(), { patches: [["child"], ["grandchild"]], asked: [] });
});

test("a try that waits behind another's question leads to that one", () => {
  const tries = ["a", "b", "c"].map((id) => entry(id, "top", false));
  for (const { thread } of tries) thread.workspaceFork = {} as WorkspaceFork;
  const { members } = arrange([entry("top", null, false), ...tries]);
  const open = new OpenApprovals();
  for (const threadId of "bc") open.add({ id: threadId, params: { threadId } } as Approval);
  const askers = ["top", "a", "b", "c"].map((id) => open.askerFor(id, members));
  assert.deepEqual(askers, ["top", "b", "b", "c"]);
});
