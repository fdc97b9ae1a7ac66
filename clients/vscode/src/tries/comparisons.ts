/** Runs tries, and shows each comparison in a tab of its own. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Comparison, Thread } from "@protocol";
import { undo } from "../changes/undo";
import { pageHtml } from "../chat/html";
import { complain, offer } from "../dialogs";
import { POLL_MS, TAB_CHARS } from "../limits";
import type { Server } from "../server/server";
import { clipped, titleOf } from "../threads/titles";
import { reviewed } from "../workspaces/actions";
import { askTries, pickComparison } from "./asking";
import { detailsOf, type FromTries, outcomeOf, stageOf, type ToTries, TRY_COMMANDS } from "./state";

export class Comparisons {
  private readonly tabs = new Map<string, Tab>();

  constructor(
    private readonly server: Server,
    private readonly extension: vscode.Uri,
    private readonly openQuestion: (threadId: string) => void,
  ) {
    server.onNotification(({ method, params }) => {
      if (method === "try/updated") this.tabs.get(params.comparison.id)?.update(params.comparison);
    });
    server.onState((state) => state === "running" && this.tabs.forEach((tab) => tab.reread()));
  }

  /** Asks for a prompt, and shows its tries as they run. Closing the tab does not stop them. */
  async start(thread: Thread): Promise<void> {
    const params = await askTries(thread);
    if (!params) return;
    const { call } = this.server;
    const comparisonId = randomUUID();
    const tab = this.open(comparisonId, titleOf(thread));
    tab.runsHere = true;
    try {
      const { comparison } = await call("thread/try", { ...params, comparisonId });
      const { operationId } = comparison;
      tab.update(comparison);
      offer(`Tries of "${titleOf(thread)}": ${outcomeOf(comparison)}.`, {
        Show: !tab.isVisible && (() => this.show(comparison)),
        Undo: !!operationId && (() => undo(call, thread, operationId)),
      });
    } catch (error) {
      if (!tab.comparison?.tries.length) tab.panel.dispose();
      throw error;
    }
  }

  /** Whether a tab on screen has this thread as one of its tries. */
  shows(threadId: string): boolean {
    return [...this.tabs.values()].some(
      ({ isVisible, comparison }) =>
        isVisible && comparison?.tries.some((each) => each.threadId === threadId),
    );
  }

  async pick(threadId: string | undefined): Promise<void> {
    const comparison = await pickComparison(this.server.call, threadId);
    if (comparison) await this.show(comparison);
  }

  private async show(comparison: Comparison): Promise<void> {
    const known = this.tabs.get(comparison.id);
    if (known) return known.panel.reveal();
    const { threadId } = comparison;
    const parent = await this.server.call("thread/read", { threadId }).catch(() => null);
    this.open(comparison.id, parent ? titleOf(parent.thread) : "a deleted thread").reread();
  }

  private open(id: string, parent: string): Tab {
    const assets = vscode.Uri.joinPath(this.extension, "dist");
    const panel = vscode.window.createWebviewPanel(
      "threadfork.tries",
      clipped(`Tries of ${parent}`, TAB_CHARS),
      vscode.ViewColumn.Active,
      { enableScripts: true, enableForms: false, localResourceRoots: [assets] },
    );
    panel.iconPath = vscode.Uri.joinPath(this.extension, "media", "threadfork.svg");
    panel.webview.html = pageHtml(panel.webview, assets, "tries.js");
    panel.onDidDispose(() => this.tabs.delete(id));
    const tab = new Tab(this.server, id, panel, this.openQuestion);
    this.tabs.set(id, tab);
    return tab;
  }
}

/** One comparison's tab. */
class Tab {
  private isOpen = true;
  private details: ToTries["details"] = {};
  private poll: NodeJS.Timeout | undefined;
  private reads = 0;

  comparison: Comparison | undefined;
  /** Whether this window's server tells of each change. Another's tries are read again and again. */
  runsHere = false;

  constructor(
    private readonly server: Server,
    private readonly id: string,
    readonly panel: vscode.WebviewPanel,
    private readonly openQuestion: (threadId: string) => void,
  ) {
    panel.onDidDispose(() => (this.isOpen = false));
    panel.webview.onDidReceiveMessage((message: FromTries) => this.hear(message).catch(complain));
  }

  get isVisible(): boolean {
    return this.isOpen && this.panel.visible;
  }

  /** Takes what this window's server says of its running tries. */
  update(comparison: Comparison): void {
    const isStale = !this.comparison || stageOf(this.comparison) !== stageOf(comparison);
    this.runsHere = comparison.status === "running";
    this.enter(comparison);
    if (isStale && comparison.tries.some(({ turnId }) => turnId)) this.readDetails();
  }

  /** Takes all from the stored comparison. */
  reread(): void {
    this.runsHere = false;
    this.read().then((comparison) => {
      if (!comparison || this.runsHere) return;
      this.enter(comparison);
      clearTimeout(this.poll);
      if (comparison.status !== "running") return;
      this.poll = setTimeout(() => this.runsHere || this.reread(), POLL_MS);
    }, complain);
  }

  private readDetails(): void {
    this.read().catch(() => {}); // the server warns if it cannot store them
  }

  /** Shows the stored details. Undefined if the tab is closed, or a later read has begun. */
  private async read(): Promise<Comparison | undefined> {
    if (!this.isOpen) return undefined;
    const number = ++this.reads;
    const { comparison } = await this.server.call("try/read", { comparisonId: this.id });
    if (number !== this.reads) return undefined;
    this.details = detailsOf(comparison);
    this.post({ details: this.details });
    return comparison;
  }

  private enter(comparison: Comparison): void {
    const tries = comparison.tries.map((each) => ({ ...each, details: null }));
    this.comparison = { ...comparison, tries };
    this.post({ comparison: this.comparison });
  }

  private async hear(message: FromTries): Promise<unknown> {
    const { comparison, details } = this;
    const run = (command: string, threadId: string | undefined) =>
      vscode.commands.executeCommand(`threadfork.${command}`, threadId);
    switch (message.type) {
      case "ready":
        return this.post({ comparison, details });
      case "stop":
        return this.server.call("try/stop", { comparisonId: this.id });
      case "openParent":
        return run("open", comparison?.threadId);
      case "answer":
        return this.openQuestion(message.threadId);
      case "run": {
        const chosen = comparison?.tries.find(({ threadId }) => threadId === message.threadId);
        if (!chosen || !TRY_COMMANDS.includes(message.command)) return;
        // The merge then says so if its files are no longer those that the tab shows.
        const { threadId, token } = chosen;
        if (message.command === "merge" && token && !reviewed.has(threadId)) {
          reviewed.set(threadId, token);
        }
        return run(message.command, threadId);
      }
    }
  }

  private post(message: ToTries): void {
    if (this.isOpen) void this.panel.webview.postMessage(message);
  }
}
