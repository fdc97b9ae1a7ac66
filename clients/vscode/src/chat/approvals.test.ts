import assert from "node:assert/strict";
import { test } from "node:test";
import { offersSession, resultOf } from "./approvals";
import type { Approval } from "./bridge";

const patch: Approval = {
  id: 1,
  method: "item/fileChange/requestApproval",
  params: { threadId: "t", turnId: "u", itemId: "i", startedAtMs: 0 },
};

function mcpCall(persist?: "session"): Approval {
  const _meta = {
    codex_approval_kind: "mcp_tool_call" as const,
    persist,
    item_id: "i",
    tool_name: "send",
    tool_description: "Sends.",
    tool_params: {},
    tool_params_display: [],
  };
  const form = { mode: "form" as const, message: "Send?", requestedSchema: {} };
  const params = { threadId: "t", serverName: "mail", ...form, _meta };
  return { id: 2, method: "mcpServer/elicitation/request", params };
}

test("an MCP call is answered with an action, and a patch with a decision", () => {
  assert.deepEqual(resultOf(patch, "acceptForSession"), { decision: "acceptForSession" });
  assert.deepEqual(resultOf(mcpCall(), "accept"), { action: "accept" });
  assert.deepEqual(resultOf(mcpCall(), "decline"), { action: "decline" });
  assert.deepEqual(resultOf(mcpCall("session"), "acceptForSession"), {
    action: "accept",
    _meta: { persist: "session" },
  });
});

test("the session is offered for an MCP call only if the server will remember it", () => {
  assert.deepEqual([patch, mcpCall("session"), mcpCall()].map(offersSession), [true, true, false]);
});
