/** Pushes a thread to a git remote, pulls one, and takes one off. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import * as vscode from "vscode";
import type { RemoteThread, Thread, ThreadPushResponse } from "@protocol";
import { chooseAfter, count, listOf, saveFirst, STALE } from "../changes/preview";
import { choose, confirm, inform, offer, plain, whileShowing } from "../dialogs";
import type { Call } from "../server/connection";
import { pickFolder } from "../threads/folders";
import { titleOf } from "../threads/titles";
import { report } from "../workspaces/actions";
import { workspaceIn } from "../workspaces/workspace";
import { type PushOptions, wayOn } from "./refusals";

const NO_FILES = "Push without Files";
const PULLED = {
  pulled: "Pulled",
  updated: "Updated",
  unchanged: "Nothing is new in",
  diverged: "Both sides went on, so the remote's turns are in the fork",
};

/** The last URL or path that the user typed. */
let typed = "";

/** Lists what would go, asks, and pushes. */
export async function push(call: Call, thread: Thread): Promise<void> {
  const chosen = await pickRemote(projectFor(thread));
  const title = `"${titleOf(thread)}"`;
  const attempt = (options: PushOptions) =>
    whileShowing("Pushing", call("thread/push", { threadId: thread.id, ...options }));

  async function ask(options: PushOptions, isStale = false): Promise<void> {
    try {
      const listed = await attempt({ ...options, dryRun: true });
      if (listed.status === "unchanged") return void inform(`${listed.url} has all of ${title}.`);
      const choice = await agree(title, listed, isStale);
      if (!choice) return;
      // A turn may have ended while the question was open.
      const now = await attempt({ ...options, dryRun: true });
      if (extentOf(now) !== extentOf(listed)) return ask(options, true);
      if (choice === NO_FILES) options = { ...options, files: false };
      const done = await attempt(options);
      const isCopy = Boolean(options.redact) && done.status === "pushed";
      const what = `${count(done.turnCount, "turn")} of ${isCopy ? "a redacted copy of " : ""}${title}`;
      const how = done.status === "diverged" ? ", as a fork" : "";
      report(`Pushed ${what} to ${done.url}${how}.`, done.warnings, listed.warnings, {
        "Go On in the Copy": isCopy && (() => open(done.threadId)),
      });
    } catch (error) {
      const way = wayOn(error);
      if (!way) throw error;
      const choice = await choose(way.question, way.detail, ...Object.keys(way.choices));
      if (choice) await ask({ ...options, ...way.choices[choice] });
    }
  }

  if (chosen) await ask(chosen);
}

function extentOf({ status, turnCount, paths }: ThreadPushResponse): string {
  return JSON.stringify([status, turnCount, paths]);
}

function agree(
  title: string,
  listed: ThreadPushResponse,
  isStale: boolean,
): Promise<string | undefined> {
  const { url, firstPush, status, turnCount, paths, untracked, warnings } = listed;
  const isUntracked = new Set(untracked);
  const tracked = paths.filter((path) => !isUntracked.has(path));
  return chooseAfter(
    `Push ${title} to ${url}?`,
    (shown) => [
      isStale && STALE,
      firstPush && "This is your first push there.",
      `Whoever can read that remote can read this: ${count(turnCount, "turn")}, with the ` +
        `commands' output, and ${count(paths.length, "file")}.`,
      status === "diverged" && "The thread went on there too, so yours goes as a fork.",
      ...warnings.map((warning) => `Warning: ${warning}`),
      ...listOf("Files that git does not track:", shown(untracked)),
      ...listOf("Tracked files:", shown(tracked)),
    ],
    paths.length ? ["Push", NO_FILES] : ["Push"],
  );
}

/** Pulls the given thread if the remote has it, and else one that the user picks there. */
export async function pull(call: Call, local?: Thread): Promise<void> {
  const found = await findOnRemote(call, local, "Choose the thread to pull");
  if (!found) return;
  const { threadId } = found.params;
  const known = await call("thread/read", { threadId }).catch(() => null);
  const files = known?.thread.workspaceFork?.path;
  if (files && !(await saveFirst([files]))) return;
  const pulling = call("thread/pull", found.params);
  const { status, thread, warnings } = await whileShowing("Pulling", pulling);
  if (status !== "unchanged") await open(thread.id);
  report(`${PULLED[status]} "${titleOf(thread)}".`, warnings, [], {
    Open: status === "unchanged" && (() => open(thread.id)),
    "Show Changes":
      thread.workspaceFork?.status === "active" &&
      (() => vscode.commands.executeCommand("threadfork.showChanges", thread.id)),
  });
}

export async function takeOffRemote(call: Call, local?: Thread): Promise<void> {
  const found = await findOnRemote(call, local, "Choose the thread to take off the remote");
  if (!found) return;
  const detail =
    "Copies that were pulled stay, and so does yours. Its forks on the remote keep the turns " +
    "that they inherit, and the host may keep the rest for a while.";
  if (!(await confirm(`Take "${found.title}" off the remote?`, detail, "Take It Off"))) return;
  await whileShowing("Deleting", call("remote/thread/delete", found.params));
  offer(`Took "${found.title}" off the remote.`, {});
}

async function findOnRemote(call: Call, local: Thread | undefined, placeHolder: string) {
  const cwd = local ? projectFor(local) : await pickFolder();
  const chosen = cwd && (await pickRemote(cwd));
  if (!cwd || !chosen) return undefined;
  const listing = call("remote/thread/list", { ...chosen, cwd });
  const { data, warnings } = await whileShowing("Asking the remote", listing);
  const there = data.find(({ id }) => id === local?.id);
  if (!data.length) return void report("That remote has no threads.", warnings, []);
  for (const warning of warnings) offer(`Warning: ${warning}`, {});
  const title = local && plain(`That remote does not have "${titleOf(local)}"`);
  const options = { title, placeHolder, ignoreFocusOut: true };
  const picked = there ?? (await vscode.window.showQuickPick(data.map(choiceOf), options))?.thread;
  return picked && { title: titleOf(picked), params: { ...chosen, cwd, threadId: picked.id } };
}

function choiceOf(thread: RemoteThread) {
  const used = new Date(thread.updatedAt * 1000).toLocaleString();
  const description = `${count(thread.turnCount, "turn")} · ${used}`;
  return { thread, label: plain(titleOf(thread)), description };
}

/** The config's default, one of the project's remotes, or any that the user types. */
async function pickRemote(cwd: string): Promise<{ remote?: string } | undefined> {
  // Without git or a repository there are no names, and the server says what else is amiss.
  const { stdout } = await promisify(execFile)("git", ["remote"], { cwd }).catch(() => ({
    stdout: "",
  }));
  const names = stdout.split("\n").filter(Boolean);
  const other = { label: "Other…", remote: undefined };
  // The server does not show the default, which may hold a login.
  const usual = { label: "The default remote", description: "remote.default", remote: undefined };
  const named = names.map((remote) => ({ label: plain(remote), remote }));
  const box = { title: "Remote", ignoreFocusOut: true };
  const picked = await vscode.window.showQuickPick([...named, other, usual], box);
  if (picked !== other) return picked && { remote: picked.remote };
  const prompt = "Enter a git URL, or an absolute path.";
  const remote = (await vscode.window.showInputBox({ ...box, prompt, value: typed }))?.trim();
  return remote ? { remote: (typed = remote) } : undefined;
}

function projectFor(thread: Thread): string {
  return workspaceIn(thread)?.sourcePath ?? thread.cwd;
}

function open(threadId: string): Thenable<unknown> {
  return vscode.commands.executeCommand("threadfork.open", threadId);
}
