/** Restarts the server, but never stops its turns or commands unasked. */

import { setTimeout } from "node:timers/promises";
import { some } from "../changes/preview";
import { confirm, offer } from "../dialogs";
import { HUNG_AFTER_MS, POLL_MS } from "../limits";
import { titleOf } from "../threads/titles";
import { hasEnded } from "../tries/state";
import type { Call } from "./connection";
import type { Server } from "./server";

const NOW = "Stop and Restart";

/** What unloading this thread would stop, in words. Nothing, if this server has not loaded it. */
export async function runningIn(call: Call, threadId: string): Promise<string[]> {
  if (!(await call("thread/loaded/list", {})).data.includes(threadId)) return [];
  const { thread } = await call("thread/read", { threadId });
  const listing = call("thread/backgroundTerminals/list", { threadId });
  const commands = (await listing.catch(() => null))?.data ?? [];
  const agents = await call("thread/list", { ancestorThreadId: threadId, limit: 1000 });
  const running = [thread, ...agents.data].filter(({ status }) => status.type === "active");
  const title = `"${titleOf(thread)}"`;
  // A try is idle during its check, and may get another turn.
  const tried = thread.workspaceFork && (await call("try/list", { threadId, limit: 1 })).data[0];
  const isTrying = tried?.tries.some((each) => each.threadId === threadId && !hasEnded(each));
  return [
    ...running.map((each) => `The running turn of "${titleOf(each)}"`),
    ...(isTrying && !running.length ? [`The check of ${title}`] : []),
    ...commands.map(({ command }) => `A command of ${title}: ${command.split("\n")[0]}`),
  ];
}

export class Restarts {
  /** A change waits for the server's work to end. */
  private isDue = false;

  constructor(private readonly server: Server) {
    server.onState((state) => state === "starting" && (this.isDue = false));
  }

  /** For the user's own command. */
  async ask(): Promise<void> {
    const work = await this.work();
    const detail = ["This stops:", ...some(work)].join("\n");
    if (!work.length || (await confirm("Restart the server?", detail, NOW))) {
      await this.server.restart();
    }
  }

  /** For a change that needs a new server. Says whether that was started at once. */
  async whenIdle(change: string): Promise<boolean> {
    if (this.isDue) return false;
    this.isDue = true;
    if (await this.restartIfIdle()) return true;
    const text = `${change} takes effect when the running turns and commands have ended.`;
    offer(text, { [NOW]: () => this.isDue && this.server.restart() });
    void this.wait();
    return false;
  }

  private async wait(): Promise<void> {
    do await setTimeout(POLL_MS);
    while (this.isDue && !(await this.restartIfIdle()));
  }

  private async restartIfIdle(): Promise<boolean> {
    if ((await this.work()).length) return false;
    await this.server.restart();
    return true;
  }

  private async work(): Promise<string[]> {
    const { call, state } = this.server;
    if (state !== "running") return [];
    async function list(): Promise<string[]> {
      const { data } = await call("thread/loaded/list", {});
      const work = await Promise.all(data.map((id) => runningIn(call, id).catch(() => [])));
      return [...new Set(work.flat())]; // a sub-agent's turn is also its parent's work
    }
    const unknown = ["Whatever the server is running. It does not answer."];
    return Promise.race([list().catch(() => []), setTimeout(HUNG_AFTER_MS, unknown)]);
  }
}
