/** Puts a chat's page together. */

import { render } from "preact";
import { formOf } from "../src/chat/forms";
import { isRunning } from "../src/chat/state";
import { ask, listen, tell } from "./host";
import { Store } from "./state/store";
import { Writing } from "./state/writing";
import { RunningAgents, SubAgents } from "./views/agents";
import { ApprovalCard } from "./views/approval";
import { Background } from "./views/background";
import { Composer, focusComposer } from "./views/composer";
import { FormCard } from "./views/form";
import { Goal, PlanOffer } from "./views/goal";
import { Header } from "./views/header";
import { Notices } from "./views/notices";
import { Progress } from "./views/progress";
import { Transcript } from "./views/transcript";

let frame = 0;

const writing = new Writing(ask, (changes) => tell({ type: "draft", changes }));
// Deltas come far faster than frames.
const store = new Store(ask, writing, () => {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const focused = document.activeElement;
    render(<Chat />, document.getElementById("chat")!);
    // A button that has done its job is gone, and would leave the keyboard nowhere.
    if (!focused?.isConnected && document.hasFocus()) focusComposer();
  });
});

function Chat() {
  const { chat, live } = store;
  if (!chat) return null;
  const [approval] = chat.approvals;
  const form = approval && formOf(approval);
  return (
    <SubAgents.Provider value={chat.agents}>
      <Header chat={chat} />
      <Transcript store={store} chat={chat} />
      <div class={approval ? "dock column asking" : "dock column"}>
        <Progress store={store} chat={chat} />
        <RunningAgents chat={chat} />
        <Background commands={chat.background} />
        <Notices store={store} chat={chat} />
        <Goal chat={chat} />
        <PlanOffer store={store} chat={chat} />
        {form && <FormCard key={approval.id} id={approval.id} form={form} chat={chat} />}
        {approval && !form && (
          <ApprovalCard
            key={approval.id}
            approval={approval}
            chat={chat}
            items={live?.turn.items ?? []}
          />
        )}
        <Composer store={store} chat={chat} />
      </div>
    </SubAgents.Provider>
  );
}

addEventListener("focus", () => document.activeElement === document.body && focusComposer());
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || event.defaultPrevented) return;
  if (store.chat && isRunning(store.chat)) void ask("stop");
  focusComposer();
});
listen((message) => (message.type === "focus" ? focusComposer() : store.hear(message)));
tell({ type: "ready" });
