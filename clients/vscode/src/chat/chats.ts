/** The open chats, at most one for each thread, and the routing of the server's messages to them. */

import * as vscode from "vscode";
import type { ServerNotification } from "@protocol";
import { inform, warn } from "../dialogs";
import type { Server } from "../server/server";
import { actionsFor } from "./actions";
import type { Approval, Saved } from "./bridge";
import { Chat } from "./chat";
import { type Origin, Session } from "./session";
import { Usages } from "./usages";

export const CHAT_VIEW = "threadfork.chat";

export class Chats implements vscode.WebviewPanelSerializer<Saved | undefined> {
  private readonly chats = new Set<Chat>();
  private readonly activations = new vscode.EventEmitter<string>();
  private readonly usages: Usages;
  readonly onActivate = this.activations.event;

  constructor(
    private readonly server: Server,
    private readonly context: vscode.ExtensionContext,
  ) {
    this.usages = new Usages(context.workspaceState);
    server.onNotification((event) => this.route(event));
    server.onApproval((approval) => this.ask(approval));
    server.onState((state) => this.chats.forEach((chat) => chat.session.follow(state)));
  }

  get activeThreadId(): string | undefined {
    return [...this.chats].find((chat) => chat.panel.active)?.session.threadId;
  }

  /** The chat that is on screen, or else the newest. */
  get nearest(): Chat | undefined {
    return [...this.chats].find((chat) => chat.panel.visible) ?? [...this.chats].at(-1);
  }

  readonly open = (threadId: string): Session => {
    const chat = this.find(threadId);
    chat?.show();
    return (chat ?? this.create({ threadId })).session;
  };

  create(origin: Origin, column = vscode.ViewColumn.Active): Chat {
    const ofChats = [...this.chats].find((chat) => chat.panel.visible)?.panel.viewColumn;
    const title = "threadId" in origin ? "Thread" : "New thread";
    // A hidden chat keeps its place in the history, and the answer that is streaming into it.
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    const panel = vscode.window.createWebviewPanel(CHAT_VIEW, title, ofChats ?? column, options);
    return this.adopt(panel, origin);
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel, saved?: Saved): Promise<void> {
    const threadId = saved?.threadId;
    const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
    // VS Code restores a tab when it is first shown, by when its thread may have another.
    if (threadId) this.find(threadId)?.panel.dispose();
    if (threadId) this.adopt(panel, { threadId });
    else if (cwd) this.adopt(panel, { cwd });
    else panel.dispose();
  }

  private adopt(panel: vscode.WebviewPanel, origin: Origin): Chat {
    const session = new Session(this.server, origin);
    const actions = actionsFor(session, {
      call: this.server.call,
      usages: this.usages,
      open: this.open,
    });
    const chat = new Chat(panel, session, actions, this.context.extensionUri);
    const announce = () =>
      panel.active && session.threadId && this.activations.fire(session.threadId);
    this.chats.add(chat);
    panel.onDidDispose(() => this.chats.delete(chat));
    panel.onDidChangeViewState(announce);
    announce();
    return chat;
  }

  private find(threadId: string | null | undefined): Chat | undefined {
    return [...this.chats].find((chat) => threadId && chat.session.threadId === threadId);
  }

  private route(event: ServerNotification): void {
    if (event.method === "thread/tokenUsage/updated") this.usages.remember(event.params);
    const chat = this.find("threadId" in event.params ? event.params.threadId : undefined);
    if (event.method === "thread/deleted") chat?.panel.dispose();
    else if (chat) chat.session.hear(event);
    else if (event.method === "warning") void warn(event.params.message);
    if (event.method === "turn/started" && chat?.panel.active) {
      this.activations.fire(event.params.threadId);
    }
  }

  /** With its chat closed, an approval waits, and the server repeats it when the chat opens. */
  private async ask(approval: Approval): Promise<void> {
    const { threadId } = approval.params;
    const chat = this.find(threadId);
    chat?.session.ask(approval);
    if (!chat || chat.panel.visible) return;
    if (await inform(`"${chat.session.state.title}" needs your approval.`, "Show"))
      this.open(threadId);
  }
}
