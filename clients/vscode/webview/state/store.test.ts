import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import type { ServerNotification, Thread, ThreadItem, Turn } from "@protocol";
import type { Ask } from "../../src/chat/bridge";
import { INITIAL } from "../../src/chat/state";
import { SILENCE_MS } from "../../src/limits";
import { Store } from "./store";
import { clock, endOf, faultOf, labelOf, silenceOf } from "./words";
import { queryAt, Writing } from "./writing";

const prompt = { type: "userMessage", id: "p", content: [] } as ThreadItem;
const answer = { type: "agentMessage", id: "a", text: "" } as ThreadItem;
const command = { type: "commandExecution", id: "c", status: "inProgress" } as ThreadItem;

function turn(id: string, status: Turn["status"], ...items: ThreadItem[]): Turn {
  return { id, status, items, itemsView: "full" };
}

/** A page whose extension has these turns stored, and takes every request. */
async function page(...stored: Turn[]) {
  const asked: unknown[][] = [];
  const ask = (async (action: string, ...args: unknown[]) => {
    if (action === "turns") return { data: stored.toReversed() };
    return asked.push([action, ...args]) > 0;
  }) as Ask;
  const store = new Store(ask, new Writing(ask, () => {}), () => {});
  const enter = (type?: string) => {
    const thread = type ? ({ id: "t", status: { type } } as Thread) : null;
    store.hear({ type: "state", state: { ...INITIAL, thread } });
  };
  const hear = (method: string, params: object) => {
    const event = { method, params: { turnId: "1", ...params } } as ServerNotification;
    store.hear({ type: "event", event });
  };
  enter("active");
  await setImmediate();
  return { store, writing: store.writing, asked, enter, hear };
}

test("an answer that is announced again, as to a page that joins late, shows once", async () => {
  const { store, hear } = await page(turn("1", "inProgress", prompt));
  for (const delta of ["Hel", "Hello"]) {
    hear("item/started", { item: answer });
    hear("item/agentMessage/delta", { itemId: "a", delta });
  }
  assert.deepEqual(store.turns[0]?.items, [prompt, { ...answer, text: "Hello" }]);
});

test("a server's death leaves its command cut off, which does not read as a stop", async () => {
  const { store, hear } = await page();
  hear("item/started", { item: command });
  store.hear({ type: "history", change: "cut" });
  const [cut] = store.turns;
  assert.equal(faultOf(cut!.items[0] as never), "cut off");
  assert.match(endOf(cut!)!.text, /^Cut off/);
  assert.deepEqual(endOf({ ...cut!, interruptedBy: "client" }), {
    text: "Stopped",
    failure: false,
  });
});

test("another window's turn streams until it ends, even if no event says so", async () => {
  const { store, hear, enter } = await page(turn("1", "interrupted", prompt));
  hear("item/started", { item: answer });
  const statuses = [];
  for (const type of ["active", "notLoaded"]) {
    enter(type);
    store.hear({ type: "history", change: "grown" });
    await setImmediate();
    statuses.push(store.turns[0]?.status);
  }
  assert.deepEqual(statuses, ["inProgress", "interrupted"]);
});

test("a command's late output and end go to its own turn, and leave the running one", async () => {
  const { store, hear } = await page();
  hear("item/started", { item: command });
  hear("turn/completed", { turn: turn("1", "completed") });
  hear("item/commandExecution/outputDelta", { itemId: "c", delta: "a" });
  hear("item/started", { turnId: "2", item: { type: "plan", id: "n", text: "" } });
  hear("item/commandExecution/outputDelta", { itemId: "c", delta: "b" });
  assert.deepEqual(store.turns[0]?.items, [{ ...command, aggregatedOutput: "ab" }]);
  const ended = { ...command, status: "failed", exitCode: 3 } as ThreadItem;
  hear("item/completed", { item: ended });
  hear("item/plan/delta", { turnId: "2", itemId: "n", delta: "Step" });
  assert.deepEqual(store.turns, [
    turn("1", "completed", ended),
    turn("2", "inProgress", { type: "plan", id: "n", text: "Step" }),
  ]);
});

test("a command has a label only if all of it is known", () => {
  const read = { type: "read", command: "", name: "a.txt" } as const;
  const search = { type: "search", command: "", query: "x", path: "src" } as const;
  assert.equal(labelOf([read, search]), "Read a.txt, Search for x in src");
  assert.equal(labelOf([read, { type: "unknown", command: "rm a" }]), undefined);
});

test("the model's silence is timed, but not while a command runs", async () => {
  const { store, hear } = await page();
  hear("item/started", { item: answer });
  const silence = (ms: number) => silenceOf(store.live, store.live!.heardAt + ms);
  assert.deepEqual([silence(1), silence(SILENCE_MS)], [undefined, SILENCE_MS]);
  hear("item/started", { item: command });
  assert.equal(silence(SILENCE_MS), undefined);
  assert.deepEqual([-5, 7_000, 3_723_000].map(clock), ["0:00", "0:07", "1:02:03"]);
});

test("a retry repeats what failed, once, and never the prompt", async () => {
  const failed = await page(turn("1", "failed", prompt), turn("2", "failed"));
  await Promise.all([failed.store.retry(), failed.store.retry()]);
  assert.deepEqual(failed.asked, [["send", []]]);
  const compacting = await page(turn("1", "completed", prompt), turn("2", "failed"));
  await compacting.store.retry();
  assert.deepEqual(compacting.asked, [["run", "compact"]]);
  const ended = await page(turn("1", "completed", prompt));
  await ended.store.restart();
  assert.deepEqual(ended.asked, [["stop"]]);
});

test("a deleted thread takes its turns along, and leaves the draft", async () => {
  const { store, writing, enter } = await page(turn("1", "completed", prompt));
  writing.edit({ text: "mine" });
  enter();
  assert.deepEqual([store.turns, writing.draft.text], [[], "mine"]);
});

test("a message takes the files that it still names, and leaves what is typed meanwhile", async () => {
  const { writing, asked } = await page();
  assert.deepEqual([queryAt("see @ap", 7), queryAt("me@ap", 5)], ["ap", undefined]);
  writing.edit({ text: "@x" });
  writing.complete(2, "dropped.py");
  writing.edit({ text: "see @ap now" });
  assert.equal(writing.complete(7, "app.py"), "see @app.py ".length);
  const sending = writing.submit("send");
  writing.edit({ text: `${writing.draft.text}more` });
  await sending;
  const file = { type: "mention", name: "app.py", path: "app.py" };
  assert.deepEqual(asked, [["send", [{ type: "text", text: "see @app.py  now" }, file]]]);
  assert.deepEqual(writing.draft, { text: "more", attachments: [] });
});
