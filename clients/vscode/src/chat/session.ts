/**
 * One chat's dealings with the server. Only one server may load a thread, so a session reads
 * without loading until the user sends something, and lets go when its chat closes.
 */

import * as vscode from "vscode";
import type {
  ApprovalDecision,
  RequestId,
  ServerNotification,
  Thread,
  ThreadStatus,
} from "@protocol";
import { messageOf } from "../dialogs";
import { isRefusal } from "../server/connection";
import type { Server, ServerState } from "../server/server";
import { THREAD_CHANGES } from "../threads/catalog";
import { readEntry } from "../threads/listing";
import { titleOf } from "../threads/titles";
import type { Approval, ChatState, ToPage } from "./bridge";

const HELD = "Another window or program has this thread open. You can go on in a fork of it.";
const CUT_SHORT = "The server stopped during this turn. All that was finished is kept.";

/** A stored thread, or the folder in which the first message will start one. */
export type Origin = { threadId: string } | { cwd: string };

export class Session {
  private readonly messages = new vscode.EventEmitter<ToPage>();
  private chosenModel: string | undefined;
  private closed = false;
  /** The last that was heard, which a slow read must not undo. */
  private status: ThreadStatus | undefined;
  private openPatch: ServerNotification | undefined;

  threadId: string | undefined;
  readonly onMessage = this.messages.event;
  state: ChatState = {
    thread: null,
    title: "New thread",

    archived: false,
    subscribed: false,
    models: [],
    model: null,
    usage: null,
    approvals: [],
    notice: null,
  };

  constructor(
    private readonly server: Server,
    private readonly origin: Origin,
  ) {
    if ("threadId" in origin) this.threadId = origin.threadId;
  }

  set(changes: Partial<ChatState>): void {
    this.state = { ...this.state, ...changes };
    this.messages.fire({ type: "state", state: this.state });
  }

  /** For a page that was loaded again, as when its tab moves to another window. */
  repeat(): void {
    this.set({});
    if (this.openPatch) this.messages.fire({ type: "event", event: this.openPatch });
  }

  report(error: unknown): void {
    const held = isRefusal(error, "thread-has-writer");
    this.set({ notice: held ? { text: HELD, offersFork: true } : { text: messageOf(error) } });
  }

  async open(): Promise<void> {
    const { call } = this.server;
    if (this.threadId) {
      await this.read();
      // A new fork, or a turn that went on after its chat was closed.
      const loaded = await call("thread/loaded/list", {});
      if (loaded.data.includes(this.threadId)) await this.subscribe();
    }
    const { data } = await call("model/list", { modelProvider: this.state.thread?.modelProvider });
    const model = this.state.model ?? data.find((each) => each.isDefault)?.model ?? null;
    this.set({ models: data.map((each) => each.model), model });
  }

  close(): void {
    this.closed = true;
    if (this.threadId) this.release(this.threadId);
  }

  /** During a turn, the text steers it. */
  async send(text: string): Promise<void> {
    const isNew = !this.threadId;
    const thread = await this.subscribe();
    const threadId = thread.id;
    try {
      const input = [{ type: "text" as const, text }];
      await this.server.call("turn/start", { threadId, input, model: this.chosenModel });
    } catch (error) {
      if (isNew) {
        this.threadId = undefined; // it has no file, so it could not be resumed
        this.release(threadId);
      }
      throw error;
    }
    this.chosenModel = undefined;
    if (isNew) this.set({ thread, title: titleOf({ ...thread, preview: text }) });
    this.read().catch((error) => this.report(error));
  }

  async compact(): Promise<void> {
    await this.server.call("thread/compact/start", { threadId: (await this.subscribe()).id });
  }

  chooseModel(model: string): void {
    this.chosenModel = model;
    this.set({ model });
  }

  ask(approval: Approval): void {
    this.set({ approvals: [...this.approvalsBut(approval.id), approval] });
  }

  answer(id: RequestId, decision: ApprovalDecision): void {
    const approval = this.state.approvals.find((each) => each.id === id);
    if (approval) this.server.answer(approval, decision);
    this.set({ approvals: this.approvalsBut(id) });
  }

  hear(event: ServerNotification): void {
    const { thread, subscribed } = this.state;
    switch (event.method) {
      case "item/started":
      case "item/completed":
        if (event.params.item.type !== "fileChange") break;
        this.openPatch = event.method === "item/started" ? event : undefined;
        break;
      case "thread/status/changed":
        this.status = event.params.status;
        if (thread) this.set({ thread: { ...thread, status: event.params.status } });
        if (subscribed) return;
        this.messages.fire({ type: "history", change: "grown" });
        break;
      case "thread/reverted":
        this.messages.fire({ type: "history", change: "replaced" });
        break;
      case "thread/closed":
      case "thread/archived":
        this.set({ subscribed: false, approvals: [] });
        break;
      case "thread/tokenUsage/updated":
        return this.set({ usage: event.params.tokenUsage });
      case "serverRequest/resolved":
        return this.set({ approvals: this.approvalsBut(event.params.requestId) });
      case "warning":
        return this.set({ notice: { text: event.params.message } });
    }
    if (THREAD_CHANGES.has(event.method)) this.read().catch((error) => this.report(error));
    else this.messages.fire({ type: "event", event });
  }

  follow(server: ServerState): void {
    if (server === "starting") {
      const wasRunning = this.state.subscribed && this.state.thread?.status.type === "active";
      this.status = this.openPatch = undefined;
      const notice = wasRunning ? { text: CUT_SHORT } : null;
      return this.set({ subscribed: false, approvals: [], notice });
    }
    this.open().catch((error) => this.report(error));
    if (server === "running") this.messages.fire({ type: "history", change: "replaced" });
  }

  private async read(): Promise<void> {
    if (!this.threadId) return;
    const { call } = this.server;
    const { thread, archived } = await readEntry(call, this.threadId);
    if (this.state.subscribed) thread.status = this.status ?? thread.status;
    const model = this.chosenModel ?? thread.model ?? null;
    this.set({ thread, archived, model, title: titleOf(thread) });
    if (!thread.forkedFromId) return;
    const parent = await call("thread/read", { threadId: thread.forkedFromId }).catch(() => null);
    this.set({ parentTitle: parent && titleOf(parent.thread) });
  }

  private async subscribe(): Promise<Thread> {
    const { call } = this.server;
    // An imported thread may write only in a folder that the user has picked, as by opening it.
    const folder = this.state.thread?.cwd;
    const cwd = folder && vscode.workspace.getWorkspaceFolder(vscode.Uri.file(folder)) && folder;
    const { thread } = this.threadId
      ? await call("thread/resume", { threadId: this.threadId, cwd, excludeTurns: true })
      : await call("thread/start", { ...this.origin, model: this.chosenModel });
    this.threadId = thread.id;
    this.set({ subscribed: true });
    if (this.closed) this.release(thread.id);
    return thread;
  }

  private release(threadId: string): void {
    // A server that cannot be asked holds nothing.
    this.server.call("thread/unsubscribe", { threadId }).catch(() => {});
  }

  private approvalsBut(id: RequestId): Approval[] {
    return this.state.approvals.filter((each) => each.id !== id);
  }
}
