/**
 * One chat's dealings with the server. Only one server may load a thread, so a session only
 * listens until the user sends something.
 */

import * as vscode from "vscode";
import type {
  CollaborationMode,
  RequestId,
  ServerNotification,
  Thread,
  TurnSettingsParams,
  ThreadStatus,
  UserInput,
} from "@protocol";
import { POLL_MS } from "../limits";
import { isRefusal } from "../server/refusal";
import type { Server } from "../server/server";
import { THREAD_EDITS } from "../threads/catalog";
import { isArchived } from "../threads/listing";
import { titleOf } from "../threads/titles";
import type { Answer, Approval, ChatState, ToPage } from "./bridge";
import { formOf } from "./forms";
import { draftOf } from "./message";
import * as change from "./state";

/** A stored thread, or the folder in which the first message will start one. */
export type Origin = { threadId: string } | { cwd: string };

export class Session {
  private readonly messages = new vscode.EventEmitter<ToPage>();
  private readonly deletions = new vscode.EventEmitter<void>();
  private closed = false;
  /** The last that was heard, which a slow read must not undo. */
  private status: ThreadStatus | undefined;
  private poll: NodeJS.Timeout | undefined;
  private folder: string | undefined;
  /** The thread's mode as it was loaded, and the one that the user has picked since. */
  private mode: CollaborationMode | undefined;
  private chosenMode: CollaborationMode["mode"] | undefined;

  threadId: string | undefined;
  /** The model that the user has picked, until a turn has taken it. */
  chosenModel: string | undefined;
  state = change.INITIAL;
  readonly onMessage = this.messages.event;
  readonly onDeleted = this.deletions.event;

  constructor(
    private readonly server: Server,
    origin: Origin,
  ) {
    if ("threadId" in origin) this.threadId = origin.threadId;
    else this.folder = origin.cwd;
  }

  get cwd(): string | undefined {
    return this.state.thread?.cwd ?? this.folder;
  }

  set(changes: Partial<ChatState>): void {
    this.state = { ...this.state, ...changes };
    this.messages.fire({ type: "state", state: this.state });
  }

  /** For a page that has just loaded. The server tells a subscriber all that is under way. */
  repeat(): void {
    this.set({});
    const { threadId } = this;
    if (!threadId || !this.state.thread || this.server.state !== "running") return;
    this.subscribe(threadId).catch(this.report);
  }

  /** The config may have been edited while the chat was hidden. */
  setVisible(visible: boolean): void {
    if (visible === this.state.visible) return;
    this.set({ visible });
    if (visible && this.server.state === "running") this.listModels().catch(this.report);
  }

  reread(): void {
    this.read().catch(this.report);
  }

  readonly report = (error: unknown): void => this.set(change.refused(this.state, error));

  /** Catches up with the server's state: at first, and whenever that changes. */
  follow(): void {
    const { state, problem } = this.server;
    if (state === "running") {
      this.set({ outage: null });
      this.messages.fire({ type: "history", change: "replaced" });
      return void this.open().catch(this.report);
    }
    this.status = undefined;
    if (this.state.loaded) this.messages.fire({ type: "history", change: "cut" });
    const outage = state === "starting" ? null : change.outageOf(state, problem);
    this.set(change.serverLost(this.state, outage));
  }

  close(): void {
    this.closed = true;
  }

  /** Becomes a chat with no thread yet. */
  startOver(cwd: string, why: string): void {
    this.threadId = this.status = this.chosenMode = undefined;
    this.folder = cwd;
    const notices = [{ text: why, isRefusal: true }];
    this.set({ ...change.NO_THREAD, model: this.chosenModel ?? null, notices });
    this.open().catch(this.report);
  }

  /** During a turn, the input steers it. */
  send(input: UserInput[]): Promise<void> {
    const start = (settings: TurnSettingsParams) =>
      this.server.call("turn/start", { ...settings, input });
    return this.begin(draftOf(input).text, start);
  }

  /** Loads or starts the thread, and has `start` set it to work with what the user has picked. */
  async begin(
    preview: string,
    start: (settings: TurnSettingsParams) => Promise<unknown>,
  ): Promise<void> {
    const isNew = !this.threadId;
    const thread = await this.load();
    const threadId = thread.id;
    try {
      await start({ threadId, model: this.chosenModel, collaborationMode: this.newMode() });
    } catch (error) {
      if (isNew) {
        this.threadId = undefined; // it has no file, so it could not be resumed
        this.release(threadId);
      }
      throw error;
    }
    this.chosenModel = this.chosenMode = undefined;
    if (isNew) this.set({ thread, title: titleOf({ ...thread, preview }) });
    this.reread();
  }

  async compact(): Promise<void> {
    const { id: threadId } = await this.load();
    const model = this.chosenModel;
    if (model) await this.server.call("thread/settings/update", { threadId, model });
    await this.server.call("thread/compact/start", { threadId });
  }

  chooseModel(model: string): void {
    this.chosenModel = model;
    this.set({ model });
  }

  choosePlanning(planning: boolean): void {
    this.chosenMode = planning ? "plan" : "default";
    this.set({ planning });
  }

  ask(approval: Approval): void {
    this.set(change.asked(this.state, approval));
  }

  answer(id: RequestId, answer: Answer): void {
    const approval = this.state.approvals.find((each) => each.id === id);
    if (approval) this.server.answer(approval, answer);
    const page = approval && answer !== "decline" && formOf(approval)?.url;
    if (page) void vscode.env.openExternal(vscode.Uri.parse(page));
    this.set(change.settled(this.state, id));
  }

  hear(event: ServerNotification): void {
    const { method, params } = event;
    const changes = change.heard(this.state, event);
    if (changes) this.set(changes);
    else this.messages.fire({ type: "event", event });
    if (THREAD_EDITS.has(method)) this.reread();
    switch (method) {
      case "item/completed":
        if (params.item.type === "commandExecution") void this.listBackground();
        break;
      case "thread/status/changed":
        this.status = params.status;
        if (this.state.loaded) break;
        this.messages.fire({ type: "history", change: "grown" });
        this.reread();
        break;
      case "thread/settings/updated":
        return this.takeMode(params.threadSettings.collaborationMode);
      case "thread/unarchived": // archiving had ended the subscription
        return this.repeat();
      case "thread/reverted":
        return this.messages.fire({ type: "history", change: "replaced" });
      case "thread/deleted":
        return this.deletions.fire();
    }
  }

  /** The server does not say when a background command ends, so it is asked while any runs. */
  async listBackground(): Promise<void> {
    const { threadId, closed, state } = this;
    if (!threadId || closed || !state.loaded) return;
    const listing = this.server.call("thread/backgroundTerminals/list", { threadId });
    const background = (await listing.catch(() => null))?.data ?? [];
    if (background.length || this.state.background.length) this.set({ background });
    clearTimeout(this.poll);
    if (background.length) this.poll = setTimeout(() => this.listBackground(), POLL_MS);
  }

  private async open(): Promise<void> {
    const { call } = this.server;
    if (this.threadId) {
      this.set({ archived: await isArchived(call, this.threadId) });
      await this.read();
      if (this.threadId) await this.subscribe(this.threadId);
    }
    await this.listModels();
  }

  private async listModels(): Promise<void> {
    const modelProvider = this.state.thread?.modelProvider;
    const { data } = await this.server.call("model/list", { modelProvider });
    const usual = data.find((each) => each.isDefault)?.model;
    const model = this.chosenModel ?? this.state.thread?.model ?? usual ?? null;
    this.set({ models: data.map((each) => each.model), model });
  }

  private async read(): Promise<void> {
    const { threadId } = this;
    if (!threadId) return;
    const { call } = this.server;
    const found = await call("thread/read", { threadId }).catch((error) => {
      if (!isRefusal(error, "thread-not-found")) throw error;
    });
    const loaded = (await call("thread/loaded/list", {})).data.includes(threadId);
    if (threadId !== this.threadId) return;
    if (!found) return this.deletions.fire();
    const { thread } = found;
    thread.status = this.status ?? thread.status;
    const model = this.chosenModel ?? thread.model ?? null;
    const before = this.state.thread;
    this.set({ thread, loaded, model, title: titleOf(thread) });
    // A corrected config may have moved the thread to another model, or to another provider.
    if (before && before.model !== thread.model) await this.listModels();
    if (!thread.forkedFromId) return;
    const parent = await call("thread/read", { threadId: thread.forkedFromId }).catch(() => null);
    this.set({ parentTitle: parent && titleOf(parent.thread) });
  }

  private async subscribe(threadId: string): Promise<void> {
    if (this.closed || this.state.archived) return;
    await this.server.call("thread/subscribe", { threadId });
    await this.listBackground();
    const { goal = null } = await this.server.call("thread/goal/get", { threadId });
    if (threadId === this.threadId) this.set({ goal });
  }

  private takeMode(mode: CollaborationMode): void {
    this.mode = mode;
    this.set({ planning: (this.chosenMode ?? mode.mode) === "plan" });
  }

  /** Undefined if the thread has the mode already. A mode names the model and the effort too. */
  private newMode(): CollaborationMode | undefined {
    const { chosenMode: mode, mode: old } = this;
    if (!mode || !old || mode === old.mode) return undefined;
    const { model, reasoning_effort } = old.settings;
    return { mode, settings: { model: this.chosenModel ?? model, reasoning_effort } };
  }

  /** Makes this window's server the thread's writer. */
  private async load(): Promise<Thread> {
    const { call } = this.server;
    // An imported thread may write only in a folder that the user has picked, as by opening it.
    const folder = this.state.thread?.cwd;
    const cwd = folder && vscode.workspace.getWorkspaceFolder(vscode.Uri.file(folder)) && folder;
    const opened = this.threadId
      ? await call("thread/resume", { threadId: this.threadId, cwd, excludeTurns: true })
      : await call("thread/start", { cwd: this.folder, model: this.chosenModel });
    const { thread, model, reasoningEffort } = opened;
    const settings = { model, reasoning_effort: reasoningEffort };
    this.threadId = thread.id;
    this.takeMode(
      "collaborationMode" in opened
        ? (opened.collaborationMode as CollaborationMode)
        : { mode: "default", settings },
    );
    this.set({ loaded: true });
    if (this.closed) this.release(thread.id);
    return thread;
  }

  private release(threadId: string): void {
    // A server that cannot be asked holds nothing.
    if (this.server.state !== "running") return;
    this.server.call("thread/unsubscribe", { threadId }).catch(() => {});
  }
}
