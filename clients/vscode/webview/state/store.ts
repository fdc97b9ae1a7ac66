/** All that the page shows, and how it changes. */

import type { SortDirection, Turn } from "@protocol";
import type { ChatState, ToPage } from "../../src/chat/bridge";
import { ask, save } from "../host";
import { advance, type Live } from "./live";
import * as paging from "./pages";

export class Store {
  private pages: paging.Page[] = [];
  private beforeFork = false;
  private queue: Promise<unknown> = Promise.resolve();

  chat: ChatState | null = null;
  live: Live | null = null;
  loaded = false;
  /** From the editor or a rewound turn, for the composer to take. */
  readonly quotes: string[] = [];
  /** A new object asks the view to scroll there. */
  jump: { to: "start" | "end" } = { to: "end" };

  constructor(private readonly changed: () => void) {}

  get turns(): Turn[] {
    return paging.turnsOf(this.live ? paging.withHeard(this.pages, this.live.turn) : this.pages);
  }

  get hasOlder(): boolean {
    return Boolean(this.pages[0]?.older);
  }

  get hasNewer(): boolean {
    return !paging.reachesEnd(this.pages);
  }

  get gaps(): string[] {
    return [...new Set(this.pages.flatMap((page) => page.gaps.map((gap) => gap.message)))];
  }

  inherited(turns: Turn[]): number {
    return paging.inheritedCount(turns, this.chat?.thread ?? null, this.beforeFork);
  }

  hear(message: ToPage): void {
    if (message.type === "state") {
      const { thread } = message.state;
      const isFirst = thread && !this.chat?.thread;
      this.chat = message.state;
      if (isFirst) {
        save({ threadId: thread.id });
        void this.goTo("end");
      }
    } else if (message.type === "event") {
      this.live = advance(this.live, message.event);
      if (this.live && message.event.method === "turn/completed") {
        // It also stays live, since a page that was read before its end may yet arrive.
        this.pages = paging.withHeard(this.pages, this.live.turn);
      }
    } else if (message.type === "quote") {
      this.quotes.push(message.text);
    } else if (message.type === "history" && this.chat?.thread) {
      this.live = null;
      void (message.change === "grown" ? this.catchUp() : this.goTo("end"));
    }
    this.changed();
  }

  /** Rewinds to before a turn, and gives its prompt back to the composer. */
  async rewind({ id, items }: Turn): Promise<void> {
    const prompt = items.find((item) => item.type === "userMessage")?.content ?? [];
    const text = prompt.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
    if ((await ask("rewind", id)) && text) this.hear({ type: "quote", text });
  }

  goTo(to: "start" | "end"): Promise<unknown> {
    return this.inTurn(async () => {
      const page = await this.fetch(to === "end" ? "desc" : "asc", null);
      if (!page) return;
      [this.pages, this.beforeFork, this.jump, this.loaded] = [
        [page],
        to === "start",
        { to },
        true,
      ];
    });
  }

  /** Shows the thread's end, and keeps what is on screen if that is near. */
  follow(): void {
    if (this.hasNewer || paging.isOverfull(this.pages)) return void this.goTo("end");
    this.jump = { to: "end" };
    this.changed();
  }

  extend(side: "older" | "newer"): Promise<unknown> {
    return this.inTurn(async () => {
      const cursor = this.pages.at(side === "older" ? 0 : -1)?.[side];
      const page = cursor && (await this.fetch(side === "older" ? "desc" : "asc", cursor));
      if (!page) return;
      // Should the fork point leave the screen now, it does so at the other side.
      const forkTurnId = this.chat?.thread?.forkedAtTurnId;
      if (this.turns.some((turn) => turn.id === forkTurnId)) this.beforeFork = side === "older";
      this.pages = (side === "older" ? paging.withOlder : paging.withNewer)(this.pages, page);
    });
  }

  private catchUp(): Promise<unknown> {
    return this.inTurn(async () => {
      const page = !this.hasNewer && (await this.fetch("desc", null));
      if (!page) return;
      const lastId = this.turns.at(-1)?.id;
      const joint = page.turns.findIndex((turn) => turn.id === lastId);
      const joined = paging.withTurns(this.pages, page.turns.slice(joint));
      if (joint >= 0 && !paging.isOverfull(joined)) this.pages = joined;
      else [this.pages, this.beforeFork] = [[page], false];
    });
  }

  private async fetch(
    direction: SortDirection,
    cursor: string | null,
  ): Promise<paging.Page | undefined> {
    const reply = await ask("turns", direction, cursor);
    return reply && paging.pageOf(reply, direction, !cursor);
  }

  /** One at a time, since each begins from the pages that the one before it left. */
  private inTurn(load: () => Promise<void>): Promise<unknown> {
    return (this.queue = this.queue.then(load).then(this.changed));
  }
}
