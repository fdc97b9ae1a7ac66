/** This window's threads, kept current. */

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { ServerNotification, ServerNotificationMethod } from "@protocol";
import { RELOAD_DELAY_MS, THREADS_PER_PAGE } from "../limits";
import { messageOf } from "../server/refusal";
import type { Server } from "../server/server";
import { arrange } from "./families";
import { type Listing, listThreads, NOTHING, withThread } from "./listing";

/** These change one thread, and leave its place in the tree as it is. */
export const THREAD_EDITS = new Set<ServerNotificationMethod>([
  "thread/name/updated",
  "thread/reverted",
  "thread/settings/updated",
]);

/** These change which threads the tree has. */
const LIST_CHANGES = new Set<ServerNotificationMethod>([
  "thread/archived",
  "thread/unarchived",
  "thread/deleted",
  "thread/workspace/removed",
]);

export class Catalog {
  private readonly changes = new vscode.EventEmitter<void>();
  private most = THREADS_PER_PAGE;
  private allStale = false;
  private readonly stale = new Set<string>();

  listing: Listing = NOTHING;
  families = arrange([]);
  problem: string | undefined;
  loading: Promise<void> | undefined;
  readonly onChange = this.changes.event;

  constructor(readonly server: Server) {
    server.onState((state) => state !== "starting" && this.reload());
    server.onNotification((event) => this.hear(event));
  }

  /** Changes that come close together cost one listing. */
  reload(): Promise<void> {
    this.allStale = true;
    return (this.loading ??= this.catchUp());
  }

  showMore(): Promise<void> {
    this.most += THREADS_PER_PAGE;
    return this.reload();
  }

  private hear({ method, params }: ServerNotification): void {
    if (method === "thread/started" || LIST_CHANGES.has(method)) return void this.reload();
    if (method !== "thread/status/changed" && !THREAD_EDITS.has(method)) return;
    if ("threadId" in params && params.threadId) this.stale.add(params.threadId);
    this.loading ??= this.catchUp();
  }

  private async catchUp(): Promise<void> {
    do {
      await setTimeout(RELOAD_DELAY_MS);
      const [all, ids] = [this.allStale, [...this.stale]];
      this.allStale = false;
      this.stale.clear();
      await (all ? this.load() : this.reread(ids));
      this.families = arrange(this.listing.entries);
      this.changes.fire();
    } while (this.allStale || this.stale.size);
    this.loading = undefined;
  }

  private async load(): Promise<void> {
    const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
    this.problem = undefined;
    try {
      this.listing = await listThreads(this.server.call, folders, this.most);
    } catch (error) {
      if (this.server.state !== "starting") this.problem = messageOf(error);
      if (this.server.state === "missing" || this.server.state === "failed") this.listing = NOTHING;
    }
  }

  private async reread(ids: string[]): Promise<void> {
    for (const id of ids) {
      // If the thread or the server is gone, an event says so.
      this.listing = await withThread(this.server.call, this.listing, id).catch(() => this.listing);
    }
  }
}
