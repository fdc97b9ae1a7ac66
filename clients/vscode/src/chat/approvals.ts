/** The answers that an approval takes, and how each goes to the server. */

import type { ApprovalDecision, ServerRequestResults } from "@protocol";
import type { Approval } from "./bridge";

export function offersSession(approval: Approval): boolean {
  if (approval.method !== "mcpServer/elicitation/request") return true;
  return approval.params._meta?.persist === "session";
}

export function resultOf(
  approval: Approval,
  decision: ApprovalDecision,
): ServerRequestResults[Approval["method"]] {
  if (approval.method !== "mcpServer/elicitation/request") return { decision };
  if (decision !== "acceptForSession") return { action: decision };
  return { action: "accept", _meta: { persist: "session" } };
}
