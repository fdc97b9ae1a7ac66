// Compiled, never run. Each `@ts-expect-error` fails the build if the line below it compiles.

import type {
  ClientRequest,
  ClientRequestMethod,
  ClientRequestParams,
  ClientRequestReply,
  ClientRequestResults,
  ServerNotification,
  ThreadItem,
} from "../../../schemas/typescript/index.js";

declare function call<M extends ClientRequestMethod>(
  method: M,
  params: ClientRequestParams[M],
): Promise<ClientRequestResults[M]>;

export async function aMethodFixesItsParamsAndResult(threadId: string): Promise<string> {
  const fork = await call("thread/fork", { threadId, lastTurnId: null });
  await call("turn/start", { threadId: fork.thread.id, input: [{ type: "text", text: "hello" }] });
  await call("thread/fork", { path: "/rollout.jsonl", workspace: {} });
  await call("thread/resume", { path: "/rollout.jsonl", dynamicTools: [] });

  // @ts-expect-error: a fork needs a threadId or a path
  await call("thread/fork", { threadId: null, name: "of nothing" });
  // @ts-expect-error: there is no such method
  await call("thread/spoon", { threadId });
  // @ts-expect-error: threadId is required
  await call("thread/read", {});
  // @ts-expect-error: an input needs its tag
  await call("turn/start", { threadId, input: [{ text: "hello" }] });
  // @ts-expect-error: not one of the directions
  await call("thread/list", { sortDirection: "up" });
  // @ts-expect-error: this result has no turn
  fork.turn;
  // @ts-expect-error: a name may be null
  fork.thread.name.length;
  return fork.thread.id;
}

export function aNotificationNarrowsOnItsMethod(message: ServerNotification): string {
  switch (message.method) {
    case "item/agentMessage/delta":
      return message.params.delta;
    case "item/completed":
      return anItemNarrowsOnItsType(message.params.item);
    case "turn/completed":
      // @ts-expect-error: only a delta has one
      return message.params.delta;
    default:
      return "";
  }
}

export function anItemNarrowsOnItsType(item: ThreadItem): string {
  if (item.type === "agentMessage") return item.text;
  if (item.type === "reasoning") return item.summary.join("\n");
  // @ts-expect-error: not every item has text
  return item.text;
}

export function aReplyNarrowsOnItsError(reply: ClientRequestReply<"thread/read">): string {
  return "error" in reply ? (reply.error.data?.reason ?? "") : reply.result.thread.id;
}

export function aRequestNarrowsOnItsMethod(request: ClientRequest): string {
  return request.method === "thread/name/set" ? request.params.name : "";
}

export const requests: ClientRequest[] = [
  { id: 1, method: "thread/list" },
  { id: "2", method: "thread/read", params: { threadId: "t" } },
  // @ts-expect-error: these params cannot be left out
  { id: 3, method: "thread/read" },
  // @ts-expect-error: nor can these, though no one field is required
  { id: 4, method: "thread/fork" },
  // @ts-expect-error: a request needs an id
  { method: "thread/list" },
];
