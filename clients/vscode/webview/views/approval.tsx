/** Asks whether a command may run, a patch be applied, or an MCP tool be called. */

import type { ApprovalDecision, ThreadItem } from "@protocol";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { offersSession } from "../../src/chat/approvals";
import type { Answer, Approval, ChatState } from "../../src/chat/bridge";
import { APPROVAL_DELAY_MS } from "../../src/limits";
import { ask } from "../host";
import { literal, script } from "../text/terminal";
import { Asker } from "./agents";
import { Icon } from "./buttons";
import { FileChanges } from "./changes";
import { focusComposer } from "./composer";

const CHOICES: [ApprovalDecision, string][] = [
  ["accept", "Allow"],
  ["acceptForSession", "Allow for this session"],
  ["decline", "Decline"],
];

const QUESTIONS: Partial<Record<Approval["method"], string>> = {
  "item/commandExecution/requestApproval": "Run this command?",
  "item/fileChange/requestApproval": "Apply this change?",
  "mcpServer/elicitation/request": "Call this tool?",
};

interface Props {
  approval: Approval;
  chat: ChatState;
  items: ThreadItem[];
}

/** One card shows at a time, so that no other ever slides under the pointer. */
export function ApprovalCard(props: Props) {
  const { approval, chat } = props;
  const question = QUESTIONS[approval.method];
  const choices = CHOICES.filter(
    ([each]) => each !== "acceptForSession" || offersSession(approval),
  );
  const rule = "command" in approval.params && approval.params.proposedExecpolicyAmendment;
  const asker = chat.agents.find(({ id }) => id === approval.params.threadId);
  const isSeen = useSeen(chat.visible);
  const [details, hasMore] = useOverflow();

  function answer(decision: Answer, { detail: clicks }: MouseEvent): void {
    if (!isSeen || clicks > 1) return;
    void ask("answer", approval.id, decision);
    focusComposer();
  }

  // It never takes the focus: an Enter that was meant for a message must not approve anything.
  return (
    <section class="approval" aria-label={question}>
      <div class="question">
        <Icon name="shield" /> <span role="alert">{question}</span>
        {chat.approvals.length > 1 && <span class="tag">1 of {chat.approvals.length}</span>}
        {hasMore && <span class="tag more-below">Scroll for the rest</span>}
      </div>
      {asker && <Asker agent={asker} />}
      <div class="details" ref={details} tabIndex={0}>
        <div>
          <Details {...props} items={asker?.patches ?? props.items} />
        </div>
      </div>
      <div class="choices">
        {choices.map(([decision, label]) => (
          <button
            class={decision === "accept" ? "primary" : "secondary"}
            aria-disabled={!isSeen}
            onClick={(event) => answer(decision, event)}
          >
            {label}
          </button>
        ))}
        {rule && (
          <button
            class="secondary rule"
            title="Saves a rule for these first words, in every project"
            aria-disabled={!isSeen}
            onClick={(event) =>
              answer({ acceptWithExecpolicyAmendment: { execpolicy_amendment: rule } }, event)
            }
          >
            Always allow <code>{literal(rule.join(" "))} …</code>
          </button>
        )}
      </div>
    </section>
  );
}

/** Whether the card has been on screen long enough to be seen. */
export function useSeen(visible: boolean): boolean {
  const [isSeen, setSeen] = useState(false);
  useEffect(() => {
    setSeen(false);
    const timer = visible ? setTimeout(() => setSeen(true), APPROVAL_DELAY_MS) : undefined;
    return () => clearTimeout(timer);
  }, [visible]);
  return isSeen && visible;
}

/** A box, and whether some of it is out of sight. Input to a running command is in the reason. */
function useOverflow() {
  const ref = useRef<HTMLDivElement>(null);
  const [overflows, setOverflows] = useState(false);
  useLayoutEffect(() => {
    const box = ref.current!;
    const isCut = (part: Element) => part.scrollHeight > part.clientHeight + 1;
    const observer = new ResizeObserver(() =>
      setOverflows([box, ...box.querySelectorAll(".reason")].some(isCut)),
    );
    [box, ...box.children].forEach((element) => observer.observe(element));
    return () => observer.disconnect();
  }, []);
  return [ref, overflows] as const;
}

function Details({ approval: { params }, items, chat }: Props) {
  const cwd = chat.thread?.cwd ?? "";
  if ("serverName" in params) {
    return (
      <>
        <p>
          <code>{literal(String(params._meta?.tool_name))}</code> of the MCP server{" "}
          <code>{literal(params.serverName)}</code>
        </p>
        <pre>{literal(JSON.stringify(params._meta?.tool_params, null, 2))}</pre>
      </>
    );
  }
  if ("questions" in params) return null;
  const isCommand = "command" in params;
  const item = items.find((each) => each.id === params.itemId);
  // The model words the reason, which must not push what is to be approved out of sight.
  return (
    <>
      {isCommand && params.cwd !== cwd && <p>In {literal(params.cwd)}</p>}
      {params.reason && <p class="reason">{literal(params.reason)}</p>}
      {isCommand && <pre>{script(params.command)}</pre>}
      {item?.type === "fileChange" && <FileChanges item={item} folders={[cwd]} open />}
    </>
  );
}
