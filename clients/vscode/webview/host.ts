/** The page's end of the bridge to the extension. */

import type { Actions, FromPage, Saved, ToPage } from "../src/chat/bridge";

declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  getState(): Saved | undefined;
  setState(saved: Saved): void;
};

const api = acquireVsCodeApi();
const waiting = new Map<number, (result: never) => void>();
let lastId = 0;

/** Undefined if it failed, which the extension then shows as a notice. */
export function ask<A extends keyof Actions>(
  action: A,
  ...args: Parameters<Actions[A]>
): Promise<Awaited<ReturnType<Actions[A]>> | undefined> {
  return new Promise((resolve) => {
    waiting.set(++lastId, resolve);
    api.postMessage({ id: lastId, action, args });
  });
}

export function listen(hear: (message: ToPage) => void): void {
  addEventListener("message", ({ data }: MessageEvent<ToPage>) => {
    if (data.type !== "reply") return hear(data);
    waiting.get(data.id)?.(data.result as never);
    waiting.delete(data.id);
  });
}

export function saved(): Saved {
  return api.getState() ?? {};
}

export function save(changes: Saved): void {
  api.setState({ ...saved(), ...changes });
}
