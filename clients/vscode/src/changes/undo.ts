/** The ways back: a rewind to before a turn, and the undo and redo of an operation. */

import { join } from "node:path";
import * as vscode from "vscode";
import type {
  Operation,
  Thread,
  ThreadOperationUndoResponse,
  ThreadRewindParams,
  ThreadRewindResponse,
} from "@protocol";
import { inform, offer, plain, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { isRefusal } from "../server/refusal";
import { titleOf } from "../threads/titles";
import { openKept, RESOLVE, resolve } from "./conflicts";
import { NO_SNAPSHOT } from "./diffs";
import { count, preview, saveFirst, some, STALE } from "./preview";

type Options = Omit<ThreadRewindParams, "threadId" | "beforeTurnId">;
type Outcome = ThreadRewindResponse | ThreadOperationUndoResponse;

interface WayBack {
  question: string;
  /** Follows the number of turns that are dropped. */
  note: string;
  attempt(options: Options): Promise<Outcome>;
  /** Each button of the preview, with the options that it adds. */
  choices(listed: Outcome): Record<string, Options>;
}

const NOTHING = "To take back a turn, use Rewind under it.";

/** Says whether the turn has left the conversation. */
export async function rewind(call: Call, thread: Thread, beforeTurnId: string): Promise<boolean> {
  const conversation: Options = { scope: "conversation" };
  const ask = (options: Options) =>
    call("thread/rewind", { threadId: thread.id, beforeTurnId, ...options });
  const done = await goBack({
    question: `Rewind "${titleOf(thread)}" to before this turn?`,
    note: "You can undo this.",
    attempt: (options) =>
      ask(options).catch(async (error) => {
        if (!options.dryRun || !isRefusal(error, "no-snapshot")) throw error;
        return { ...(await ask({ ...options, ...conversation })), warnings: [NO_SNAPSHOT] };
      }),
    choices: ({ files, conflicts }): Record<string, Options> =>
      files.length || conflicts.length
        ? { "Rewind Both": {}, "Files Only": { scope: "files" }, "Conversation Only": conversation }
        : { "Rewind Conversation": conversation },
  });
  if (done) report(call, thread, "Rewound", "Undo", done);
  return Boolean(done?.turnsDropped);
}

/** Undoes the last operation that still holds, other than an undo. */
export async function undoLast(call: Call, thread: Thread): Promise<void> {
  const last = (await operations(call, thread)).find((each) => !each.undone && !each.undoes);
  if (last) await undo(call, thread, last.id);
  else void inform(`"${titleOf(thread)}" has nothing to undo. ${NOTHING}`);
}

/** Undoes the last undo that still holds, other than a redo. */
export async function redoLast(call: Call, thread: Thread): Promise<void> {
  const log = await operations(call, thread);
  const undone = new Set(log.filter((each) => each.undone && !each.undoes).map(({ id }) => id));
  const last = log.find((each) => !each.undone && undone.has(each.undoes ?? ""));
  if (last) await undo(call, thread, last.id);
  else void inform(`"${titleOf(thread)}" has nothing to redo.`);
}

/** Lists the operations, to undo one that holds or to redo one that is undone. */
export async function pickOperation(call: Call, thread: Thread): Promise<void> {
  const log = await operations(call, thread);
  const choices = log
    .filter((operation) => !operation.undoes)
    .map(({ id, kind, undone, createdAt, files }) => ({
      id: log.find((each) => each.undoes === id && !each.undone)?.id ?? id,
      label: `${undone ? "$(redo) Redo" : "$(discard) Undo"} the ${kind}`,
      description: timeOf(createdAt),
      detail: plain(some(files.map(({ path }) => path)).join(", ")) || "No files",
    }));
  if (!choices.length) return void inform(`"${titleOf(thread)}" has nothing to undo. ${NOTHING}`);
  const options = { placeHolder: "Choose one to see what it would change", matchOnDetail: true };
  const chosen = await vscode.window.showQuickPick(choices, options);
  if (chosen) await undo(call, thread, chosen.id);
}

/** Previews the undo of one operation, and makes it. The undo of an undo is a redo. */
export async function undo(call: Call, thread: Thread, operationId: string): Promise<void> {
  const log = new Map((await operations(call, thread)).map((each) => [each.id, each]));
  let first = log.get(operationId);
  if (!first || first.undone) return void inform("That was taken back already.");
  let isRedo = false;
  for (let earlier; (earlier = log.get(first.undoes ?? "")); first = earlier) isRedo = !isRedo;
  const [verb, past, opposite] = isRedo ? ["Redo", "Redid", "Undo"] : ["Undo", "Undid", "Redo"];
  const done = await goBack({
    question: `${verb} the ${first.kind} in "${titleOf(thread)}" (${timeOf(first.createdAt)})?`,
    note: "Any that came after it are kept as a fork.",
    attempt: (options) =>
      call("thread/operation/undo", { threadId: thread.id, operationId, ...options }),
    choices: () => ({ [verb]: {} }),
  });
  if (done) report(call, thread, `${past} the ${first.kind}`, opposite, done);
}

/** Shows what a rewind or an undo would change, asks, and then changes exactly that. */
async function goBack(way: WayBack): Promise<Outcome | undefined> {
  const attempt = (options: Options) =>
    whileShowing("Going back", way.attempt({ onConflict: "keep", ...options }));
  for (let isStale = false; ; isStale = true) {
    const listed = await attempt({ dryRun: true });
    const { files, conflicts, root, token, turnsDropped, turnsRestored } = listed;
    const choices = way.choices(listed);
    const notes = [
      isStale && STALE,
      turnsDropped > 0 && `The conversation loses ${count(turnsDropped, "turn")}. ${way.note}`,
      turnsRestored > 0 && `The conversation gets ${count(turnsRestored, "turn")} back.`,
      !files.length && "No file is changed.",
    ];
    const wording = {
      question: way.question,
      notes,
      files: `These change in ${root}:`,
      conflicts: "These conflict with later edits. They stay as they are, for you to resolve:",
    };
    const choice = await preview(wording, listed, Object.keys(choices));
    if (!choice) return undefined;
    const options = choices[choice];
    const paths = [...files.flatMap(({ path, oldPath }) => [path, oldPath ?? path]), ...conflicts];
    const touched = options?.scope === "conversation" ? [] : paths;
    if (!(await saveFirst(touched.map((path) => join(root ?? "", path))))) return undefined;
    // The token stands for the files alone, and another window may have added a turn.
    if ((await attempt({ dryRun: true })).turnsDropped !== turnsDropped) continue;
    try {
      return await attempt({ ...options, expected: token });
    } catch (error) {
      if (!isRefusal(error, "workspace-changed")) throw error;
    }
  }
}

/** Says what was done, and offers what may follow. */
function report(call: Call, thread: Thread, what: string, opposite: string, done: Outcome): void {
  const { files, conflicts, conflictDetails, operationId, root } = done;
  const keptId = "keptThreadId" in done && done.keptThreadId;
  const facts = [
    `${count(files.length, "file")} changed`,
    conflicts.length && `${count(conflicts.length, "file")} left to resolve`,
    done.turnsDropped && `${count(done.turnsDropped, "turn")} dropped`,
    done.turnsRestored && `${count(done.turnsRestored, "turn")} brought back`,
  ];
  const kept = keptId ? " The later turns are kept as a fork." : "";
  offer(`${what}: ${facts.filter(Boolean).join(", ")}.${kept}`, {
    [RESOLVE]:
      conflicts.length > 0 &&
      (() => resolve(conflicts, (path) => openKept(root ?? "", path, conflictDetails))),
    "Open Fork": !!keptId && (() => vscode.commands.executeCommand("threadfork.open", keptId)),
    [opposite]: !!operationId && (() => undo(call, thread, operationId)),
  });
}

/** The thread's whole log, newest first. */
async function operations(call: Call, { id: threadId }: Thread): Promise<Operation[]> {
  const log: Operation[] = [];
  let cursor: string | null | undefined;
  do {
    const page = await call("thread/operation/list", { threadId, cursor });
    log.push(...page.data);
    cursor = page.nextCursor;
  } while (cursor);
  return log;
}

function timeOf(seconds: number): string {
  return new Date(seconds * 1000).toLocaleString();
}
