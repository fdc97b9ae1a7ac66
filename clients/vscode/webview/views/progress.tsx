/** What the running turn is up to. */

import type { ChatState } from "../../src/chat/bridge";
import type { Live } from "../state/live";
import { Icon } from "./buttons";

const STEP_ICONS = { pending: "circle-large", inProgress: "arrow-circle-right", completed: "pass" };

export function Progress({ chat, live }: { chat: ChatState; live: Live | null }) {
  const working = chat.thread?.status.type === "active" && !chat.approvals.length;
  const doing = live?.retrying ? `Trying again: ${live.retrying}` : "Working";
  return (
    <div class="progress" role="status">
      {working &&
        live?.turn.status === "inProgress" &&
        live.plan.map(({ step, status }) => (
          <div class={`note step ${status}`}>
            <Icon name={STEP_ICONS[status]} /> {step}
          </div>
        ))}
      {working && (
        <div class="note">
          <Icon name="loading" /> {chat.subscribed ? doing : "Running in another window"}
        </div>
      )}
    </div>
  );
}
