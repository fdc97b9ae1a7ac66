/** JSON-RPC with one server process, over its pipes. */

import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type {
  ClientRequestMethod,
  ClientRequestParams,
  ClientRequestReply,
  ClientRequestResults,
  RequestId,
  ServerNotification,
  ServerRequest,
} from "@protocol";
import { Refusal } from "./refusal";

export type Call = <M extends ClientRequestMethod>(
  method: M,
  params: ClientRequestParams[M],
) => Promise<ClientRequestResults[M]>;

export interface Listener {
  notified(notification: ServerNotification): void;
  asked(request: ServerRequest): void;
  garbled(line: string): void;
}

interface Pending {
  resolve(result: never): void;
  reject(error: Error): void;
}

const STOPPED = "The threadfork server has stopped.";

export class Connection {
  private readonly pending = new Map<RequestId | null, Pending>();
  private lastId = 0;
  private open = true;

  constructor(
    input: Readable,
    private readonly output: Writable,
    private readonly listener: Listener,
  ) {
    output.on("error", () => {}); // the process's end reports a dead server
    void this.read(input);
  }

  readonly call: Call = (method, params) =>
    new Promise((resolve, reject) => {
      if (!this.open) return reject(new Error(STOPPED));
      this.pending.set(++this.lastId, { resolve, reject });
      this.write({ id: this.lastId, method, params });
    });

  write(message: object): void {
    this.output.write(JSON.stringify(message) + "\n");
  }

  close(): void {
    this.open = false;
    for (const { reject } of this.pending.values()) reject(new Error(STOPPED));
    this.pending.clear();
  }

  private async read(input: Readable): Promise<void> {
    for await (const line of createInterface({ input })) if (this.open) await this.receive(line);
  }

  private async receive(line: string): Promise<void> {
    const message = parse(line);
    if (!message) return this.listener.garbled(line);
    if ("method" in message) {
      return "id" in message ? this.listener.asked(message) : this.listener.notified(message);
    }
    const pending = this.pending.get(message.id);
    if (!pending) return this.listener.garbled(line);
    this.pending.delete(message.id);
    if ("error" in message) pending.reject(new Refusal(message.error));
    else pending.resolve(message.result as never);
    // The caller must see its reply before the notifications that came after it.
    await setImmediate();
  }
}

function parse(line: string): ServerNotification | ServerRequest | ClientRequestReply | null {
  try {
    const value = JSON.parse(line);
    return typeof value === "object" ? value : null;
  } catch {
    return null;
  }
}
