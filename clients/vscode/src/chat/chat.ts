/** One chat: an editor tab, joined to its session. */

import * as vscode from "vscode";
import type { Actions, FromPage, ToPage } from "./bridge";
import { pageHtml } from "./html";
import type { Session } from "./session";

export class Chat {
  private disposed = false;

  constructor(
    readonly panel: vscode.WebviewPanel,
    readonly session: Session,
    private readonly actions: Actions,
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
    panel.webview.onDidReceiveMessage((message: FromPage) => this.serve(message));
    panel.onDidDispose(() => {
      this.disposed = true;
      session.close();
    });
    session.onMessage((message) => this.post(message));
    session.open().catch((error) => session.report(error));
  }

  show(): void {
    this.panel.reveal();
    this.post({ type: "focus" });
  }

  quote(text: string): void {
    this.post({ type: "quote", text });
    this.show();
  }

  private async serve({ id, action, args }: FromPage): Promise<void> {
    try {
      if (!Object.hasOwn(this.actions, action)) throw new Error(`No action ${action}.`);
      const result: unknown = await Reflect.apply(this.actions[action], this.actions, args);
      this.post({ type: "reply", id, result });
    } catch (error) {
      this.session.report(error);
      this.post({ type: "reply", id });
    }
  }

  private post(message: ToPage): void {
    if (this.disposed) return;
    if (message.type === "state" && message.state.thread) this.panel.title = message.state.title;
    void this.panel.webview.postMessage(message);
  }
}
