/** The open chats, at most one for each thread, and the routing of the server's messages to them. */

import { createHash } from "node:crypto";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { ServerNotification } from "@protocol";
import { OpenApprovals } from "../agents/family";
import { complain, offer, warn } from "../dialogs";
import { POLL_MS } from "../limits";
import { isRefusal } from "../server/refusal";
import { runningIn } from "../server/restarting";
import type { Server } from "../server/server";
import type { Catalog } from "../threads/catalog";
import { projectOf } from "../threads/folders";
import { awaited, isWaiting } from "../threads/rows";
import { titleOf } from "../threads/titles";
import { actionsFor } from "./actions";
import type { Saved } from "./bridge";
import { Chat } from "./chat";
import { Drafts, isNewKey, newKey } from "./drafts";
import type { Selections } from "./quoting";
import { type Origin, Session } from "./session";

export const CHAT_VIEW = "threadfork.chat";
const DELETED = "This thread was deleted. Your message is kept, and will start a new thread.";

export class Chats implements vscode.WebviewPanelSerializer<Saved | undefined> {
  private readonly chats = new Set<Chat>();
  private readonly activations = new vscode.EventEmitter<string>();
  private readonly drafts: Drafts;
  private readonly approvals = new OpenApprovals();
  readonly onActivate = this.activations.event;

  constructor(
    private readonly server: Server,
    private readonly catalog: Catalog,
    private readonly selections: Selections,
    private readonly context: vscode.ExtensionContext,
    private readonly isShownAsTry: (threadId: string) => boolean,
  ) {
    this.drafts = new Drafts(draftFolder(context));
    server.onNotification((event) => this.route(event));
    server.onApproval((approval) => this.find(approval.params.threadId)?.session.ask(approval));
    server.onState(() => this.chats.forEach((chat) => chat.session.follow()));
    server.onApproval((approval) => {
      this.approvals.add(approval);
      this.showAgents();
    });
    server.onState(() => this.approvals.clear());
    catalog.onChange(() => this.showAgents());
    selections.onChange((selection) => this.chats.forEach((c) => c.session.set({ selection })));
  }

  get activeThreadId(): string | undefined {
    return [...this.chats].find((chat) => chat.panel.active)?.session.threadId;
  }

  /** The chat that was last used among those on screen, or else among all. */
  get nearest(): Chat | undefined {
    return [...this.chats].findLast((chat) => chat.panel.visible) ?? [...this.chats].at(-1);
  }

  readonly open = (threadId: string): Session => {
    const chat = this.find(threadId);
    chat?.show();
    return (chat ?? this.create({ threadId })).session;
  };

  /** Opens the chat that has the question for which a thread waits. */
  readonly openQuestion = (threadId: string): void => {
    this.open(this.approvals.askerFor(threadId, this.catalog.families.members));
  };

  create(origin: Origin, column = vscode.ViewColumn.Active): Chat {
    const ofChats = [...this.chats].find((chat) => chat.panel.visible)?.panel.viewColumn;
    const title = "threadId" in origin ? "Thread" : "New thread";
    // A hidden chat keeps its place in the history, and the answer that is streaming into it.
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    const panel = vscode.window.createWebviewPanel(CHAT_VIEW, title, ofChats ?? column, options);
    const chat = this.adopt(panel, origin, "threadId" in origin ? origin.threadId : newKey());
    if ("cwd" in origin) this.giveStrayDraft(chat).catch(complain);
    return chat;
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel, saved: Saved = {}): Promise<void> {
    const { threadId, cwd = projectOf(), key = threadId ?? newKey(), draft } = saved;
    const origin = threadId ? { threadId } : cwd && { cwd };
    if (!origin) return panel.dispose();
    // VS Code restores a tab when it is first shown, by when its thread may have another.
    this.withKey(key)?.panel.dispose();
    const chat = this.adopt(panel, origin, key);
    if (draft) chat.add({ text: draft, attachments: [] });
  }

  private adopt(panel: vscode.WebviewPanel, origin: Origin, key: string): Chat {
    const { server, open } = this;
    const session = new Session(server, origin);
    const actions = actionsFor(session, { call: server.call, open });
    const chat = new Chat(panel, session, actions, this.drafts, key, this.context.extensionUri);
    const announce = () => {
      if (!panel.active) return;
      this.chats.delete(chat);
      this.chats.add(chat);
      if (session.threadId) this.activations.fire(session.threadId);
    };
    this.chats.add(chat);
    panel.onDidDispose(() => {
      this.chats.delete(chat);
      const [waiting] = session.state.approvals;
      if (waiting) this.prompt(waiting.params.threadId).catch(complain);
      // A thread or a server that is gone holds nothing.
      if (session.threadId) this.letGo(session.threadId).catch(() => {});
    });
    panel.onDidChangeViewState(announce);
    session.onDeleted(() => {
      const cwd = chat.hasDraft && projectOf(session.cwd);
      if (cwd) chat.startOver(cwd, DELETED);
      else panel.dispose();
    });
    announce();
    session.set({ selection: this.selections.place });
    session.follow();
    this.showAgents();
    return chat;
  }

  /** Gives each chat its thread's sub-agents, and what they ask. */
  private showAgents(): void {
    for (const { session } of this.chats) {
      const member = this.catalog.families.members.get(session.threadId ?? "");
      const { agents, approvals } = this.approvals.below(member);
      if (!isDeepStrictEqual(agents, session.state.agents)) session.set({ agents });
      for (const each of approvals) if (!session.state.approvals.includes(each)) session.ask(each);
    }
  }

  /** Whether a chat on screen has this thread's approvals. */
  private shows(threadId: string): boolean {
    return [...this.chats].some(
      ({ panel, session }) =>
        panel.visible &&
        (session.threadId === threadId || session.state.agents.some(({ id }) => id === threadId)),
    );
  }

  /** Gives a new chat a draft whose tab was closed before it had a thread, or whose thread is gone. */
  private async giveStrayDraft(chat: Chat): Promise<void> {
    const isGone = (threadId: string) =>
      this.server.call("thread/read", { threadId }).then(
        () => false,
        (error) => isRefusal(error, "thread-not-found"),
      );
    for (const key of this.drafts.keys().filter((each) => !this.withKey(each))) {
      if (!isNewKey(key) && !(await isGone(key))) continue;
      if (!chat.hasDraft && !chat.session.threadId) chat.inherit(key);
      return;
    }
  }

  /** Stops listening to a closed chat's thread once nothing runs there. Unloading would end that. */
  private async letGo(threadId: string): Promise<void> {
    const { call } = this.server;
    while (this.server.state === "running") {
      const work = await runningIn(call, threadId);
      if (this.find(threadId)) return;
      if (!work.length) return void (await call("thread/unsubscribe", { threadId }));
      await setTimeout(POLL_MS);
    }
  }

  private withKey(key: string): Chat | undefined {
    return [...this.chats].find((chat) => chat.key === key);
  }

  private find(threadId: string | null | undefined): Chat | undefined {
    return [...this.chats].find((chat) => threadId && chat.session.threadId === threadId);
  }

  private route(event: ServerNotification): void {
    const { method, params } = event;
    const chat = this.find("threadId" in params ? params.threadId : undefined);
    chat?.session.hear(event);
    this.approvals.hear(event);
    switch (method) {
      case "serverRequest/resolved": // a sub-agent's request is in its parent's chat too
        return this.chats.forEach((each) => each !== chat && each.session.hear(event));
      case "turn/started":
        if (chat?.panel.active) this.activations.fire(params.threadId);
        break;
      case "thread/workspace/removed": // other threads may have worked in it, or merged into it
        return this.chats.forEach((each) => each.session.reread());
      case "warning":
        if (!chat) void warn(params.message);
        break;
      case "thread/status/changed":
        if (isWaiting(params) && !chat?.panel.visible) this.prompt(params.threadId).catch(complain);
        break;
      case "thread/name/updated":
        return this.rereadForks(params.threadId);
      case "thread/deleted":
        this.rereadForks(params.threadId);
        if (chat || !this.drafts.keys().includes(params.threadId)) break;
        offer("A thread was deleted. The message that you had begun in it is kept.", {
          "Open It": () => vscode.commands.executeCommand("threadfork.newThread"),
        });
    }
  }

  /** A fork's chat names its parent. */
  private rereadForks(parentId: string): void {
    for (const { session } of this.chats) {
      if (session.state.thread?.forkedFromId === parentId) session.reread();
    }
  }

  /** Every client hears that a thread waits. The server repeats the request when its chat opens. */
  private async prompt(threadId: string): Promise<void> {
    const { thread } = await this.server.call("thread/read", { threadId });
    await this.catalog.loading; // which tells whose sub-agent it is
    if (!isWaiting(thread) || this.shows(threadId) || this.isShownAsTry(threadId)) return;
    offer(`"${titleOf(thread)}" needs your ${awaited(thread)}.`, {
      Show: () => this.openQuestion(threadId),
    });
  }
}

/** One for each project. VS Code's own folder for a workspace may differ after a reload. */
function draftFolder({ globalStorageUri }: vscode.ExtensionContext): string {
  const project = createHash("sha256").update(projectOf() ?? "");
  return join(globalStorageUri.fsPath, "drafts", project.digest("hex").slice(0, 16));
}
