/** One chat: an editor tab, joined to its session and its draft. */

import * as vscode from "vscode";
import { TAB_CHARS } from "../limits";
import { clipped } from "../threads/titles";
import type { Actions, FromPage, ToPage } from "./bridge";
import { type Drafts, newKey } from "./drafts";
import { pageHtml } from "./html";
import { type Draft, EMPTY } from "./message";
import type { Session } from "./session";

export class Chat {
  private disposed = false;
  /** What is added to the message before the page has loaded, and null from then on. */
  private early: Draft[] | null = [];

  /** `key` names the draft. It follows the thread's id, as the chat gains or loses a thread. */
  constructor(
    readonly panel: vscode.WebviewPanel,
    readonly session: Session,
    private readonly actions: Actions,
    private readonly drafts: Drafts,
    public key: string,
    extension: vscode.Uri,
  ) {
    const assets = vscode.Uri.joinPath(extension, "dist");
    panel.iconPath = vscode.Uri.joinPath(extension, "media", "threadfork.svg");
    panel.webview.options = {
      enableScripts: true,
      enableForms: false,
      localResourceRoots: [assets],
    };
    panel.webview.html = pageHtml(panel.webview, assets);
    panel.webview.onDidReceiveMessage((message: FromPage) =>
      this.hear(message).catch(session.report),
    );
    panel.onDidChangeViewState(() => session.setVisible(panel.visible));
    panel.onDidDispose(() => {
      this.disposed = true;
      session.close();
    });
    session.set({ visible: panel.visible });
    session.onMessage((message) => this.post(message));
  }

  get hasDraft(): boolean {
    return this.drafts.keys().includes(this.key);
  }

  show(): void {
    this.panel.reveal();
    this.post({ type: "focus" });
  }

  /** Adds to the message that is being written. */
  add(draft: Draft): void {
    if (this.early) this.early.push(draft);
    else this.post({ type: "add", draft });
  }

  /** Takes over a draft that has no chat. */
  inherit(key: string): void {
    if (this.disposed) return;
    const draft = this.drafts.take(key, this.key);
    if (!this.early) this.add(draft);
  }

  /** Goes on without a thread, and with the same draft. */
  startOver(cwd: string, why: string): void {
    this.session.startOver(cwd, why);
    this.rekey(newKey());
  }

  private async hear(message: FromPage): Promise<void> {
    if (message.type === "draft") return this.drafts.keep(this.key, message.changes);
    if (message.type === "ready") return this.fill();
    const { id, action, args } = message;
    let result: unknown;
    try {
      if (!Object.hasOwn(this.actions, action)) throw new Error(`No action ${action}.`);
      result = await Reflect.apply(this.actions[action], this.actions, args);
    } finally {
      this.post({ type: "reply", id, result });
    }
  }

  private fill(): void {
    const early = this.early ?? [];
    this.early = null;
    let kept = EMPTY;
    try {
      kept = this.drafts.take(this.key);
    } finally {
      for (const draft of [kept, ...early]) this.add(draft);
      this.save();
      this.session.repeat();
    }
  }

  private rekey(key: string): void {
    const old = this.key;
    this.key = key;
    this.save();
    try {
      this.drafts.take(old, key);
    } catch (error) {
      this.session.report(error);
    }
  }

  private save(): void {
    const { threadId, cwd } = this.session;
    this.post({ type: "save", saved: threadId ? { threadId } : { cwd, key: this.key } });
  }

  private post(message: ToPage): void {
    if (this.disposed) return;
    void this.panel.webview.postMessage(message);
    if (message.type !== "state") return;
    const { thread, title } = message.state;
    if (thread || !this.session.threadId) this.panel.title = clipped(title, TAB_CHARS);
    if (thread && thread.id !== this.key) this.rekey(thread.id);
  }
}
