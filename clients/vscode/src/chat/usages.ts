/** The last token count of each thread. The server tells it only to a thread's subscribers. */

import type * as vscode from "vscode";
import type { ThreadTokenUsage, ThreadTokenUsageUpdatedNotification } from "@protocol";
import { REMEMBERED_USAGES } from "../limits";

const KEY = "usages";

export class Usages {
  private counts: ThreadTokenUsageUpdatedNotification[];

  constructor(private readonly storage: vscode.Memento) {
    this.counts = storage.get(KEY, []);
  }

  remember(count: ThreadTokenUsageUpdatedNotification): void {
    const others = this.counts.filter((each) => each.threadId !== count.threadId);
    this.counts = [...others, count].slice(-REMEMBERED_USAGES);
    void this.storage.update(KEY, this.counts);
  }

  /** Null if the thread has gone on since it was counted. */
  at(threadId: string, lastTurnId: string | undefined): ThreadTokenUsage | null {
    const count = this.counts.find((each) => each.threadId === threadId);
    return count && count.turnId === lastTurnId ? count.tokenUsage : null;
  }
}
