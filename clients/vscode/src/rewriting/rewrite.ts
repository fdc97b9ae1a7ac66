/** Makes a new thread in which turns are dropped, squashed or picked, or a secret is redacted. */

import * as vscode from "vscode";
import type { Thread, ThreadRewriteParams, ThreadRewriteResponse, Turn } from "@protocol";
import { chooseAfter, count, listOf, preview, saveFirst } from "../changes/preview";
import { inform, plain, warn, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import type { Catalog } from "../threads/catalog";
import { erase } from "../threads/editing";
import { confineUnlessChosen } from "../threads/forking";
import { pickThread } from "../threads/picking";
import { titleOf } from "../threads/titles";
import { labelOf, placesOf, rangesOf } from "./edits";

const WITHOUT_FILES = "Leave the Files";
const OWN_FILES = "The new thread gets a workspace";
const EDITS = [
  { label: "Drop", detail: "Leave them out. No file changes", edit: "drop" },
  {
    label: "Drop with Files",
    detail: `${OWN_FILES} without their changes`,
    edit: "drop",
    files: true,
  },
  { label: "Squash", detail: "Replace them by a summary", edit: "squash" },
  { label: "Pick", detail: "Add them at the end of another thread. No file changes", edit: "pick" },
  {
    label: "Pick with Files",
    detail: `${OWN_FILES} with their changes`,
    edit: "pick",
    files: true,
  },
];

/** Lets the user select turns, and choose what becomes of them. */
export async function rewrite(catalog: Catalog, thread: Thread): Promise<void> {
  const { call } = catalog.server;
  const threadId = thread.id;
  const turns = (await whileShowing("Reading", turnsOf(call, threadId))).map((turn, index) => ({
    id: turn.id,
    label: plain(labelOf(turn, index)),
    description: turn.usage ? `${turn.usage.totalTokens.toLocaleString()} tokens` : undefined,
  }));
  if (!turns.length) return void inform(`"${titleOf(thread)}" has no turns.`);
  const box = { title: "Rewrite history", ignoreFocusOut: true };
  const many = { ...box, canPickMany: true, placeHolder: "Select turns" } as const;
  const selected = new Set(await vscode.window.showQuickPick(turns, many));
  const ids = turns.filter((turn) => selected.has(turn)).map(({ id }) => id);
  const what = count(ids.length, "turn");
  const placeHolder = `What becomes of the ${what}?`;
  const chosen = ids.length && (await vscode.window.showQuickPick(EDITS, { ...box, placeHolder }));
  if (!chosen) return;
  const { edit, files } = chosen;
  const labels = new Map(turns.map(({ id, label }) => [id, label]));
  if (edit === "drop") {
    await make(call, thread, `Drop ${what} of`, { drop: ids, files }, labels);
  } else if (edit === "squash") {
    const squash = rangesOf([...labels.keys()], ids);
    const prompt = "Write the summary, or leave this empty and the model writes it.";
    const summary = squash[1] ? "" : await vscode.window.showInputBox({ ...box, prompt });
    if (summary === undefined) return;
    if (summary.trim()) squash[0]!.summary = summary;
    await make(call, thread, `Squash ${what} of`, { squash });
  } else {
    const intoId = await pickThread(catalog, (entry) => entry.thread.id !== threadId);
    if (!intoId) return;
    const into = (await call("thread/read", { threadId: intoId })).thread;
    const pick = ids.map((turnId) => ({ threadId, turnId }));
    await make(call, into, `Add ${what} to`, { pick, files }, labels);
  }
}

/** Asks for a secret without showing it, and afterwards offers to delete the original. */
export async function redact(call: Call, thread: Thread): Promise<void> {
  const secret = await vscode.window.showInputBox({
    title: "Redact a secret",
    prompt: "Enter the text that is to read [redacted].",
    password: true,
    ignoreFocusOut: true,
  });
  if (!secret?.trim()) return;
  const done = await make(call, thread, "Redact the secret in", { redact: [secret.trim()] });
  if (!done?.remains) return;
  const { threadIds, snapshots } = done.remains;
  const names = new Map<string, string>();
  for (const threadId of new Set([...threadIds, ...snapshots.map((each) => each.threadId)])) {
    const found = await call("thread/read", { threadId }).catch(() => null);
    if (found) names.set(threadId, `"${titleOf(found.thread)}" (${threadId})`);
  }
  const places = placesOf(done.remains, thread.id, (id) => names.get(id) ?? id);
  const choice = await chooseAfter(
    "The original still holds the secret. Delete it?",
    (shown) => [
      ...listOf("The secret is also in:", shown(places)),
      "Your project's files are not changed. A key that a provider has seen should be replaced.",
    ],
    ["Delete the Original"],
  );
  if (choice) await erase(call, thread);
}

/** Shows a dry run, asks, makes the new thread and opens it. `labels` name turns that conflict. */
async function make(
  call: Call,
  thread: Thread,
  action: string,
  edits: Omit<ThreadRewriteParams, "threadId">,
  labels = new Map<string, string>(),
): Promise<ThreadRewriteResponse | undefined> {
  const attempt = (dryRun: boolean) =>
    whileShowing("Rewriting", call("thread/rewrite", { threadId: thread.id, ...edits, dryRun }));
  if (edits.files && !(await saveFirst([thread.cwd]))) return undefined;
  const listed = await attempt(true);
  const isConflict = listed.status === "conflict";
  const [before, after] = [listed.tokensBefore, listed.tokensAfter].map((n) => n.toLocaleString());
  const notes = [
    "This makes a new thread, and the original does not change.",
    `The context goes from ${before} to about ${after} tokens.`,
  ];
  const wording = {
    question: `${action} "${titleOf(thread)}"${isConflict ? ": the files conflict." : "?"}`,
    notes: isConflict ? [] : notes,
    files: "These differ in its workspace:",
    conflicts: "A later turn or you changed the same lines of these:",
  };
  const turnOf = new Map(
    listed.conflictDetails.map((each) => [each.path, labels.get(each.turnId)]),
  );
  const conflicts = listed.conflicts.map((path) =>
    turnOf.get(path) ? `${path}, for turn ${turnOf.get(path)}` : path,
  );
  const warnings = listed.warnings.filter((text) => !/^turn \S+ conflicts in/.test(text));
  const choice = isConflict ? WITHOUT_FILES : "Rewrite";
  if (!(await preview(wording, { ...listed, conflicts, warnings }, [choice]))) return undefined;
  if (isConflict) return make(call, thread, action, { ...edits, files: false });
  const done = await attempt(false);
  if (!done.thread) return make(call, thread, action, edits, labels); // it conflicts by now
  for (const text of done.warnings)
    if (!listed.warnings.includes(text)) void warn(`Warning: ${text}`);
  if (done.thread.unconfined) await confineUnlessChosen(call, done.thread.id);
  // Two rows would read alike. A redacted copy is meant to replace its original.
  if (!edits.redact && titleOf(done.thread) === titleOf(thread)) {
    const name = `${titleOf(thread)} (rewritten)`;
    await call("thread/name/set", { threadId: done.thread.id, name });
  }
  await vscode.commands.executeCommand("threadfork.open", done.thread.id);
  return done;
}

async function turnsOf(call: Call, threadId: string): Promise<Turn[]> {
  const turns: Turn[] = [];
  let cursor: string | null | undefined;
  do {
    const params = { threadId, cursor, limit: 1000, sortDirection: "asc" as const };
    const page = await call("thread/turns/list", params);
    turns.push(...page.data);
    cursor = page.nextCursor;
  } while (cursor);
  return turns;
}
