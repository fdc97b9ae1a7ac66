/** Asks whether a command may run, or a patch be applied. */

import type { ApprovalDecision, ThreadItem } from "@protocol";
import type { Approval } from "../../src/chat/bridge";
import { ask } from "../host";
import { literal, script } from "../text/terminal";
import { Icon } from "./buttons";
import { FileChanges } from "./changes";

const CHOICES: [ApprovalDecision, string][] = [
  ["accept", "Allow"],
  ["acceptForSession", "Allow for this session"],
  ["decline", "Decline"],
];

export function ApprovalCard({
  approval,
  items,
  cwd,
}: {
  approval: Approval;
  items: ThreadItem[];
  cwd: string;
}) {
  const { id, params } = approval;
  const isCommand = "command" in params;
  const item = items.find((each) => each.id === params.itemId);
  const question = isCommand ? "Run this command?" : "Apply this change?";

  function answer(decision: ApprovalDecision): void {
    void ask("answer", id, decision);
    document.querySelector("textarea")?.focus();
  }

  // It never takes the focus: an Enter that was meant for a message must not approve anything.
  return (
    <section class="approval" aria-label={question}>
      <div class="question" role="alert">
        <Icon name="shield" /> {question}
      </div>
      <div class="details">
        {params.reason && <p>{literal(params.reason)}</p>}
        {isCommand && <pre>{script(params.command)}</pre>}
        {isCommand && params.cwd !== cwd && <p>In {literal(params.cwd)}</p>}
        {item?.type === "fileChange" && <FileChanges item={item} cwd={cwd} open />}
      </div>
      <div class="choices">
        {CHOICES.map(([decision, label]) => (
          <button
            class={decision === "accept" ? "primary" : "secondary"}
            onClick={() => answer(decision)}
          >
            {label}
          </button>
        ))}
      </div>
    </section>
  );
}
