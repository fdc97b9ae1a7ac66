/** The tree of threads in the side bar. */

import * as vscode from "vscode";
import type { Catalog } from "./catalog";
import type { Member } from "./families";
import { isWaiting, threadRow } from "./rows";

type Node = Member | "archive" | "more";

export class ThreadTree implements vscode.TreeDataProvider<Node> {
  private readonly view: vscode.TreeView<Node>;
  private toSelect: string | undefined;
  readonly onDidChangeTreeData: vscode.Event<void>;

  constructor(private readonly catalog: Catalog) {
    this.onDidChangeTreeData = catalog.onChange;
    this.view = vscode.window.createTreeView("threadfork.threads", { treeDataProvider: this });
    catalog.onChange(() => this.update());
  }

  dispose(): void {
    this.view.dispose();
  }

  /** Now, or once the thread is listed. */
  select(threadId: string | undefined): void {
    const member = this.catalog.families.members.get(threadId ?? "");
    this.toSelect = member ? undefined : threadId;
    // A reveal fails if the tree changes meanwhile, which costs only the highlight.
    if (member && this.view.visible) this.view.reveal(member).then(undefined, () => {});
  }

  async getChildren(node?: Node): Promise<Node[]> {
    if (!node && !this.catalog.families.members.size) await this.catalog.loading;
    const { current, archived } = this.catalog.families;
    if (node) return node === "archive" ? archived : node === "more" ? [] : node.forks;
    const roots: Node[] = [...current];
    if (archived.length) roots.push("archive");
    if (this.catalog.more) roots.push("more");
    return roots;
  }

  getParent(node: Node): Node | undefined {
    if (typeof node === "string") return undefined;
    return node.parent ?? (this.catalog.families.archived.includes(node) ? "archive" : undefined);
  }

  getTreeItem(node: Node): vscode.TreeItem {
    if (node === "more") {
      const command = { command: "threadfork.showMore", title: "Show older threads" };
      return { id: node, label: command.title, iconPath: new vscode.ThemeIcon("more"), command };
    }
    if (node !== "archive") return threadRow(node);
    const collapsibleState = vscode.TreeItemCollapsibleState.Collapsed;
    return {
      id: node,
      label: "Archived",
      iconPath: new vscode.ThemeIcon("archive"),
      collapsibleState,
    };
  }

  private update(): void {
    const waiting = [...this.catalog.families.members.values()].filter(isWaiting).length;
    this.view.badge = { value: waiting, tooltip: `${waiting} waiting for approval` };
    this.view.message = this.catalog.problem;
    this.select(this.toSelect);
  }
}
