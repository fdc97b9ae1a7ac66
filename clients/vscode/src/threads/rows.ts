/** How a thread looks in the tree. */

import * as vscode from "vscode";
import type { Member } from "./families";
import type { Entry } from "./listing";
import { titleOf } from "./titles";

export function threadRow(member: Member): vscode.TreeItem {
  const { thread, archived, forks } = member;
  const { Expanded, None } = vscode.TreeItemCollapsibleState;
  const row = new vscode.TreeItem(titleOf(thread), forks.length ? Expanded : None);
  const workspace = thread.workspaceFork;
  // VS Code would keep a row closed when it gets its first fork, unless it is a new row.
  row.id = forks.length ? `${thread.id}+` : thread.id;
  row.iconPath = iconOf(member);
  row.description = statesOf(member).join(" · ");
  row.accessibilityInformation = { label: [titleOf(thread), ...statesOf(member)].join(", ") };
  row.contextValue = [
    "thread",
    archived ? "archived" : "current",
    workspace?.status === "active" && "workspace",
    workspace && workspace.status !== "removed" && "removable",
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
    thread.workspaceFork?.branch,
    thread.cwd,
  ];
  return lines.filter(Boolean).join("\n");
}

export function statesOf(entry: Entry): string[] {
  const { status, workspaceFork } = entry.thread;
  const files = { active: "own files", removed: "files removed", missing: "files missing" };
  return [
    status.type === "active" && (isWaiting(entry) ? "needs approval" : "running"),
    status.type === "systemError" && "failed",
    entry.archived && "archived",
    workspaceFork && files[workspaceFork.status],
  ].filter((state) => typeof state === "string");
}

export function isWaiting({ thread }: Entry): boolean {
  return thread.status.activeFlags?.includes("waitingOnApproval") ?? false;
}

function iconOf(entry: Entry): vscode.ThemeIcon {
  const { status, workspaceFork, forkedFromId } = entry.thread;
  const icon = (name: string, colour?: string) =>
    new vscode.ThemeIcon(name, colour ? new vscode.ThemeColor(colour) : undefined);
  if (isWaiting(entry)) return icon("bell-dot", "list.warningForeground");
  if (status.type === "active") return icon("loading~spin");
  if (status.type === "systemError") return icon("error", "list.errorForeground");
  if (entry.archived) return icon("archive", "disabledForeground");
  if (workspaceFork?.status === "active") return icon("git-branch", "charts.green");
  if (workspaceFork) return icon("git-branch", "disabledForeground");
  return icon(forkedFromId ? "repo-forked" : "comment-discussion");
}
