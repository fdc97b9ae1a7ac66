/** This window's threads, kept current. */

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { ServerNotificationMethod } from "@protocol";
import { messageOf } from "../dialogs";
import { RELOAD_DELAY_MS, THREADS_PER_PAGE } from "../limits";
import type { Server } from "../server/server";
import { arrange } from "./families";
import { listThreads } from "./listing";

export const THREAD_CHANGES = new Set<ServerNotificationMethod>([
  "thread/started",
  "thread/name/updated",
  "thread/archived",
  "thread/unarchived",
  "thread/deleted",
  "thread/reverted",
  "thread/status/changed",
  "thread/settings/updated",
  "thread/workspace/removed",
]);

export class Catalog {
  private readonly changes = new vscode.EventEmitter<void>();
  private most = THREADS_PER_PAGE;
  private stale = false;

  families = arrange([]);
  more = false;
  problem: string | undefined;
  loading: Promise<void> | undefined;
  readonly onChange = this.changes.event;

  constructor(private readonly server: Server) {
    server.onState((state) => state !== "starting" && this.reload());
    server.onNotification(({ method }) => THREAD_CHANGES.has(method) && this.reload());
  }

  /** Changes that come close together cost one listing. */
  reload(): Promise<void> {
    this.stale = true;
    return (this.loading ??= this.catchUp());
  }

  showMore(): Promise<void> {
    this.most += THREADS_PER_PAGE;
    return this.reload();
  }

  private async catchUp(): Promise<void> {
    while (this.stale) {
      await setTimeout(RELOAD_DELAY_MS);
      this.stale = false;
      await this.load();
      this.changes.fire();
    }
    this.loading = undefined;
  }

  private async load(): Promise<void> {
    const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
    this.problem = undefined;
    try {
      const { entries, more } = await listThreads(this.server.call, folders, this.most);
      [this.families, this.more] = [arrange(entries), more];
    } catch (error) {
      if (this.server.state === "running") this.problem = messageOf(error);
      // An empty tree shows the welcome text, which says what to do about the server.
      else if (this.server.state !== "starting") [this.families, this.more] = [arrange([]), false];
    }
  }
}
