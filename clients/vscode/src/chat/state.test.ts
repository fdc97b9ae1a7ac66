import assert from "node:assert/strict";
import { test } from "node:test";
import type { ServerNotification, Thread } from "@protocol";
import { Refusal } from "../server/refusal";
import type { Approval, ChatState } from "./bridge";
import * as change from "./state";

const thread = { id: "t", status: { type: "active" } } as Thread;
const running: ChatState = { ...change.INITIAL, thread, loaded: true };
const approval = (id: number) => ({ id }) as Approval;
const texts = ({ notices }: ChatState) => notices.map(({ text }) => text);

function after(start: ChatState, ...steps: ((state: ChatState) => object | null)[]): ChatState {
  return steps.reduce((state, step) => ({ ...state, ...step(state) }), start);
}

const hear = (method: string, params: object) => (state: ChatState) =>
  change.heard(state, { method, params } as ServerNotification);
const warn = (message: string) => hear("warning", { message });
const refuse = (reason: string) => (state: ChatState) =>
  change.refused(state, new Refusal({ code: -32600, message: "pass `cwd`", data: { reason } }));

test("warnings add up and outlast the next message, which a refusal does not", () => {
  const state = after(running, warn("one"), warn("two"), warn("one"), refuse("other"));
  assert.deepEqual(texts(state), ["two", "one", "pass `cwd`"]);
  assert.deepEqual(texts(after(state, change.triedAgain)), ["two", "one"]);
});

test("a refusal whose advice is for a program gets a button instead", () => {
  for (const reason of ["workspace-removed", "workspace-missing", "cwd-missing"]) {
    const [notice] = after(running, refuse(reason)).notices;
    assert.deepEqual(notice?.remedies, ["goOnInProject"]);
    assert.doesNotMatch(notice.text, /`/);
  }
});

test("a refusal stands in for the notice of its cause, and goes with that cause", () => {
  const archived = after(running, hear("thread/archived", {}), warn("one"));
  assert.deepEqual(change.standingNotice(archived)?.remedies, ["unarchive"]);
  const refused = after(archived, refuse("thread-archived"));
  assert.equal(change.standingNotice(refused), null);
  assert.deepEqual(refused.notices.at(-1)?.remedies, ["unarchive"]);
  assert.deepEqual(texts(after(refused, hear("thread/unarchived", {}))), ["one"]);
});

test("approvals keep their order when the server repeats one", () => {
  const asks = [1, 2, 1].map((id) => (state: ChatState) => change.asked(state, approval(id)));
  const state = after(running, ...asks);
  assert.deepEqual(state.approvals, [approval(1), approval(2)]);
  const resolved = after(state, hear("serverRequest/resolved", { requestId: 1 }));
  assert.deepEqual(resolved.approvals, [approval(2)]);
});

test("without its server nothing runs or asks, and one notice says why", () => {
  const outage = change.outageOf("failed", "It keeps stopping.");
  const asking = { ...running, approvals: [approval(1)] };
  const state = after(asking, (each) => change.serverLost(each, outage), refuse("other"));
  assert.equal(state.thread?.status.type, "notLoaded");
  assert.deepEqual([state.approvals, state.notices, state.outage], [[], [], outage]);
});

test("a thread that has passed to another window runs there, and not here", () => {
  const status = (type: string) => hear("thread/status/changed", { status: { type } });
  assert.equal(change.isRunning(after(running, status("idle"), status("active"))), true);
  assert.equal(change.isRunning(after(running, status("notLoaded"), status("active"))), false);
});
