/** The tree of threads in the side bar. */

import * as vscode from "vscode";
import type { Catalog } from "./catalog";
import { arrange, type Member } from "./families";
import { isWaiting, threadRow, tooltipOf } from "./rows";

/** The rows that run a command, by its name, with their labels and icons. */
const ACTIONS = {
  showMore: ["Show older threads", "more"],
  locateServer: ["Set the server's path", "gear"],
  restartServer: ["Try again", "refresh"],
  showLog: ["Show the log", "output"],
} as const;

type Action = keyof typeof ACTIONS;
type Node = Member | "archive" | Action;

export class ThreadTree implements vscode.TreeDataProvider<Node> {
  private readonly view: vscode.TreeView<Node>;
  private toSelect: string | undefined;
  private readonly changes = new vscode.EventEmitter<void>();
  private shown = arrange([]);
  private looks = "";
  readonly onDidChangeTreeData = this.changes.event;

  constructor(private readonly catalog: Catalog) {
    this.view = vscode.window.createTreeView("threadfork.threads", { treeDataProvider: this });
    catalog.onChange(() => this.update());
  }

  dispose(): void {
    this.view.dispose();
  }

  /** Now, or once the thread is listed. */
  select(threadId: string | undefined): void {
    const member = this.shown.members.get(threadId ?? "");
    this.toSelect = member ? undefined : threadId;
    // A reveal fails if the tree changes meanwhile, which costs only the highlight.
    if (member && this.view.visible) this.view.reveal(member).then(undefined, () => {});
  }

  async getChildren(node?: Node): Promise<Node[]> {
    if (!node && !this.shown.members.size) await this.catalog.loading;
    const { current, archived } = this.shown;
    if (node === "archive") return archived;
    if (node) return typeof node === "string" ? [] : node.forks;
    return [...current, ...(archived.length ? ["archive" as const] : []), ...this.actions()];
  }

  getParent(node: Node): Node | undefined {
    if (typeof node === "string") return undefined;
    return node.parent ?? (this.shown.archived.includes(node) ? "archive" : undefined);
  }

  getTreeItem(node: Node): vscode.TreeItem {
    if (typeof node !== "string") return threadRow(node);
    if (node !== "archive") {
      const [title, icon] = ACTIONS[node];
      const command = { command: `threadfork.${node}`, title };
      return { id: node, label: title, iconPath: new vscode.ThemeIcon(icon), command };
    }
    const collapsibleState = vscode.TreeItemCollapsibleState.Collapsed;
    return {
      id: node,
      label: "Archived",
      iconPath: new vscode.ThemeIcon("archive"),
      collapsibleState,
    };
  }

  resolveTreeItem(row: vscode.TreeItem, node: Node): vscode.TreeItem {
    const member = typeof node !== "string" && this.catalog.families.members.get(node.thread.id);
    if (member) row.tooltip = tooltipOf(member);
    return row;
  }

  private actions(): Action[] {
    const { server, listing } = this.catalog;
    if (server.state === "missing") return ["locateServer"];
    if (server.state === "failed") return ["restartServer", "showLog"];
    return listing.more ? ["showMore"] : [];
  }

  private update(): void {
    const { families } = this.catalog;
    const rows = [...families.members.values()].map((each) => [each.parentId, threadRow(each)]);
    const order = [...families.current, ...families.archived].map((root) => root.thread.id);
    const looks = JSON.stringify([rows, order, this.actions()]);
    // VS Code drops a click that comes while it redraws, so it redraws only for a reason.
    if (looks !== this.looks) {
      [this.shown, this.looks] = [families, looks];
      this.changes.fire();
    }
    const waiting = [...this.shown.members.values()].filter(({ thread }) =>
      isWaiting(thread),
    ).length;
    this.view.badge = { value: waiting, tooltip: `${waiting} waiting for approval` };
    this.view.message = this.catalog.problem;
    this.select(this.toSelect);
  }
}
