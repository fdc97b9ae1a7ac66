/** The thread's goal, and the ways into and out of plan mode. */

import type { ThreadGoal } from "@protocol";
import type { ChatState } from "../../src/chat/bridge";
import { isRunning } from "../../src/chat/state";
import { ask } from "../host";
import type { Store } from "../state/store";
import { Icon, Tool } from "./buttons";
import { tokens } from "./meter";

const STATUSES: Partial<Record<ThreadGoal["status"], string>> = {
  budgetLimited: "out of budget",
  usageLimited: "out of quota",
};

export function Goal({ chat }: { chat: ChatState }) {
  const { goal } = chat;
  if (!goal) return null;
  const isPursued = goal.status === "active" && chat.thread?.status.type === "active";
  const budget = goal.tokenBudget ? ` of ${tokens(goal.tokenBudget)}` : "";
  return (
    <section class="goal" aria-label="Goal">
      <Icon name="target" />
      <span class="subject" title={goal.objective}>
        {goal.objective}
      </span>
      <span class="tag">{STATUSES[goal.status] ?? goal.status}</span>
      <span class="tag">{`${tokens(goal.tokensUsed)}${budget} tokens`}</span>
      {isPursued && <Tool icon="debug-pause" label="Pause" onClick={() => ask("goal", "pause")} />}
      {!isPursued && goal.status !== "complete" && (
        <Tool icon="play" label="Resume" onClick={() => ask("goal", "resume")} />
      )}
      <Tool icon="close" label="Remove the goal" iconOnly onClick={() => ask("goal", "clear")} />
    </section>
  );
}

export function ModeButtons({ chat: { planning, goal } }: { chat: ChatState }) {
  return (
    <>
      <button
        class="tool"
        title="Plan mode: the agent asks and proposes, and is told to change nothing"
        aria-label="Plan mode"
        aria-pressed={planning}
        onClick={() => ask("choosePlanning", !planning)}
      >
        <Icon name="checklist" /> {planning && "Plan"}
      </button>
      {!goal && (
        <Tool icon="target" label="Set a goal" iconOnly onClick={() => ask("goal", "set")} />
      )}
    </>
  );
}

export function PlanOffer({ store, chat }: { store: Store; chat: ChatState }) {
  if (!chat.planning || isRunning(chat) || store.hasNewer) return null;
  const last = store.turns.at(-1);
  if (last?.status !== "completed" || !last.items.some((item) => item.type === "plan")) return null;
  async function carryOut(): Promise<void> {
    await ask("choosePlanning", false);
    if (await ask("send", [{ type: "text", text: "Carry out the plan." }])) store.follow();
    else await ask("choosePlanning", true);
  }
  return (
    <div class="choices">
      <button class="primary" onClick={(event) => event.detail > 1 || carryOut()}>
        Carry out the plan
      </button>
    </div>
  );
}
