/** Asks whether a command may run, a patch be applied, or an MCP tool be called. */

import type { ApprovalDecision, ThreadItem } from "@protocol";
import { offersSession } from "../../src/chat/approvals";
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

const QUESTIONS: Record<Approval["method"], string> = {
  "item/commandExecution/requestApproval": "Run this command?",
  "item/fileChange/requestApproval": "Apply this change?",
  "mcpServer/elicitation/request": "Call this tool?",
};

interface Props {
  approval: Approval;
  items: ThreadItem[];
  cwd: string;
}

export function ApprovalCard(props: Props) {
  const { id, method } = props.approval;
  const question = QUESTIONS[method];
  const choices = CHOICES.filter(
    ([decision]) => decision !== "acceptForSession" || offersSession(props.approval),
  );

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
        <Details {...props} />
      </div>
      <div class="choices">
        {choices.map(([decision, label]) => (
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

function Details({ approval: { params }, items, cwd }: Props) {
  if ("serverName" in params) {
    return (
      <>
        <p>
          <code>{literal(params._meta.tool_name)}</code> of the MCP server{" "}
          <code>{literal(params.serverName)}</code>
        </p>
        <pre>{literal(JSON.stringify(params._meta.tool_params, null, 2))}</pre>
      </>
    );
  }
  const isCommand = "command" in params;
  const item = items.find((each) => each.id === params.itemId);
  return (
    <>
      {params.reason && <p>{literal(params.reason)}</p>}
      {isCommand && <pre>{script(params.command)}</pre>}
      {isCommand && params.cwd !== cwd && <p>In {literal(params.cwd)}</p>}
      {item?.type === "fileChange" && <FileChanges item={item} cwd={cwd} open />}
    </>
  );
}
