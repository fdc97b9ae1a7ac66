/** All that the page shows, and how it changes. */

import type { ServerNotification, SortDirection, Turn } from "@protocol";
import type { Ask, ChatState, ToPage } from "../../src/chat/bridge";
import { draftOf } from "../../src/chat/message";
import { advance, amended, cutOff, type Live, turnOfCommand } from "./live";
import * as paging from "./pages";
import type { Writing } from "./writing";

export class Store {
  private pages: paging.Page[] = [];
  private beforeFork = false;
  private isRetrying = false;
  private queue: Promise<unknown> = Promise.resolve();

  chat: ChatState | null = null;
  live: Live | null = null;
  loaded = false;
  /** A new object asks the view to scroll there. */
  jump: { to: "start" | "end" } = { to: "end" };

  constructor(
    private readonly ask: Ask,
    readonly writing: Writing,
    private readonly changed: () => void,
  ) {}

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
    if (message.type === "state") this.enter(message.state);
    else if (message.type === "add") this.writing.add(message.draft);
    else if (message.type === "event") this.take(message.event);
    else if (message.type === "history" && this.chat?.thread) {
      if (message.change === "grown") void this.catchUp();
      else if (message.change === "cut") this.live = cutOff(this.live);
      else {
        this.live = null;
        void this.goTo("end");
      }
    }
    this.changed();
  }

  async submit(action: "send" | "forkAndSend"): Promise<void> {
    if (await this.writing.submit(action)) this.follow();
  }

  /** Tries again what the last turn failed at. No prompt is sent twice, and no work is lost. */
  async retry(): Promise<void> {
    const { turns } = this;
    if (this.isRetrying || turns.at(-1)?.status === "completed") return;
    this.isRetrying = true;
    // Only a compaction and a retry leave a turn with no items.
    const isBare = ({ items }: Turn) => items.every((item) => item.type === "contextCompaction");
    const unanswered = turns.findLast((turn) => !isBare(turn) || turn.status === "completed");
    if (unanswered?.status === "completed") await this.ask("run", "compact");
    else await this.ask("send", []);
    this.isRetrying = false;
    this.follow();
  }

  /** Stops the running turn, and asks the model again. */
  async restart(): Promise<void> {
    if (!this.isRetrying && (await this.ask("stop"))) await this.retry();
  }

  /** Rewinds to before a turn, and gives its prompt back to the composer. */
  async rewind({ id, items }: Turn): Promise<void> {
    const prompt = items.find((item) => item.type === "userMessage")?.content ?? [];
    if (await this.ask("rewind", id)) this.writing.add(draftOf(prompt));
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

  private take(event: ServerNotification): void {
    const turnId = turnOfCommand(event);
    if (turnId && turnId !== this.live?.turn.id) {
      this.pages = paging.withChanged(this.pages, turnId, (turn) => amended(turn, event));
      return;
    }
    this.live = advance(this.live, event, Date.now());
    // It stays live after its end, since a page that was read before then may yet arrive.
    if (this.live && this.live.turn.status !== "inProgress") {
      this.pages = paging.withHeard(this.pages, this.live.turn);
    }
  }

  private enter(chat: ChatState): void {
    const had = this.chat?.thread;
    this.chat = chat;
    if (chat.thread && !had) void this.goTo("end");
    if (had && !chat.thread) [this.pages, this.live, this.loaded] = [[], null, false];
  }

  private catchUp(): Promise<unknown> {
    return this.inTurn(async () => {
      const heard = this.live;
      const page = !this.hasNewer && (await this.fetch("desc", null));
      if (!page) return;
      // A turn that has ended is stored whole. If its server was killed, no event said so.
      if (this.live === heard && this.chat?.thread?.status.type !== "active") this.live = null;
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
    const reply = await this.ask("turns", direction, cursor);
    return reply && paging.pageOf(reply, direction, !cursor);
  }

  /** One at a time, since each begins from the pages that the one before it left. */
  private inTurn(load: () => Promise<void>): Promise<unknown> {
    return (this.queue = this.queue.then(load).then(this.changed));
  }
}
