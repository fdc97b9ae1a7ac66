/** How a thread looks in the tree. */

import * as vscode from "vscode";
import type { ThreadStatus } from "@protocol";
import { filesTag, workspaceIn } from "../workspaces/workspace";
import type { Member } from "./families";
import { type Entry, within } from "./listing";
import { projectOf } from "./folders";
import { titleOf } from "./titles";

export function threadRow(member: Member): vscode.TreeItem {
  const { thread, archived, forks } = member;
  const { Expanded, None } = vscode.TreeItemCollapsibleState;
  const row = new vscode.TreeItem(titleOf(thread), forks.length ? Expanded : None);
  const files = workspaceIn(thread)?.status;
  // VS Code would keep a row closed when it gets its first fork, unless it is a new row.
  row.id = forks.length ? `${thread.id}+` : thread.id;
  row.iconPath = iconOf(member);
  row.description = factsOf(member).join(" · ");
  row.accessibilityInformation = { label: [titleOf(thread), ...factsOf(member)].join(", ") };
  row.contextValue = [
    "thread",
    archived ? "archived" : "current",
    member.parentId && "fork",
    files && (files === "active" ? "workspace" : "filesGone"),
    thread.workspaceFork && files !== "removed" && "removable",
  ]
    .filter(Boolean)
    .join(" ");
  row.command = { command: "threadfork.open", title: "Open", arguments: [thread.id] };
  return row;
}

export function tooltipOf({ thread }: Entry): string {
  const used = new Date(thread.updatedAt * 1000).toLocaleString();
  const lines = [
    thread.name ?? thread.preview,
    thread.model,
    used,
    workspaceIn(thread)?.branch,
    thread.cwd,
  ];
  return lines.filter(Boolean).join("\n");
}

/** The thread's states, and the subfolder that it works in. */
export function factsOf(entry: Entry): string[] {
  const { status, cwd } = entry.thread;
  const subfolder = within(workspaceIn(entry.thread)?.path ?? projectOf(cwd) ?? cwd, cwd);
  return [
    !!entry.thread.parentThreadId && "sub-agent",
    status.type === "active" &&
      (isWaiting(entry.thread) ? `needs ${awaited(entry.thread)}` : "running"),
    status.type === "systemError" && "failed",
    entry.archived && "archived",
    filesTag(entry.thread),
    !!subfolder && `in ${subfolder}`,
  ].filter((state) => typeof state === "string");
}

export function isWaiting({ status }: { status: ThreadStatus }): boolean {
  return Boolean(status.activeFlags?.length); // for an approval, or for an answer
}

export function awaited({ status }: { status: ThreadStatus }): string {
  return status.activeFlags?.includes("waitingOnUserInput") ? "input" : "approval";
}

function iconOf(entry: Entry): vscode.ThemeIcon {
  const { status, workspaceFork, forkedFromId } = entry.thread;
  const icon = (name: string, colour?: string) =>
    new vscode.ThemeIcon(name, colour ? new vscode.ThemeColor(colour) : undefined);
  if (isWaiting(entry.thread)) return icon("bell-dot", "list.warningForeground");
  if (status.type === "active") return icon("loading~spin");
  if (status.type === "systemError") return icon("error", "list.errorForeground");
  if (entry.archived) return icon("archive", "disabledForeground");
  if (entry.thread.parentThreadId) return icon("hubot");
  if (workspaceFork?.status === "active") return icon("git-branch", "charts.green");
  if (workspaceFork) return icon("git-branch", "disabledForeground");
  return icon(forkedFromId ? "repo-forked" : "comment-discussion");
}
