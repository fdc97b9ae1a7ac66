/** The page's end of the bridge to the extension. */

import type { Ask, FromPage, Saved, ToPage } from "../src/chat/bridge";

declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  setState(saved: Saved): void;
};

const api = acquireVsCodeApi();
const waiting = new Map<number, (result: never) => void>();
let lastId = 0;

export function tell(message: FromPage): void {
  api.postMessage(message);
}

export const ask: Ask = (action, ...args) =>
  new Promise((resolve) => {
    waiting.set(++lastId, resolve);
    tell({ type: "ask", id: lastId, action, args });
  });

export function listen(hear: (message: ToPage) => void): void {
  addEventListener("message", ({ data }: MessageEvent<ToPage>) => {
    if (data.type === "save") return api.setState(data.saved);
    if (data.type !== "reply") return hear(data);
    waiting.get(data.id)?.(data.result as never);
    waiting.delete(data.id);
  });
}
