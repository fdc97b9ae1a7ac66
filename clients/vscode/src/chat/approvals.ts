/** The answers that an approval takes, and how each goes to the server. */

import type { ServerRequestResults } from "@protocol";
import type { Answer, Approval } from "./bridge";

export function offersSession(approval: Approval): boolean {
  if (approval.method !== "mcpServer/elicitation/request") return true;
  return approval.params._meta?.persist === "session";
}

export function resultOf(
  approval: Approval,
  answer: Answer,
): ServerRequestResults[Approval["method"]] {
  const values = typeof answer === "object" && "values" in answer ? answer.values : undefined;
  if (approval.method === "item/tool/requestUserInput") {
    const given = Object.entries(values ?? {}).map(([id, text]) => [id, { answers: [text] }]);
    return { answers: Object.fromEntries(given) };
  }
  if (typeof answer === "object") {
    if (!("values" in answer)) return { decision: answer };
    const isVisit = "mode" in approval.params && approval.params.mode === "url";
    return { action: "accept", content: isVisit ? null : values };
  }
  if (approval.method !== "mcpServer/elicitation/request") return { decision: answer };
  if (answer !== "acceptForSession") return { action: answer };
  return { action: "accept", _meta: { persist: "session" } };
}
