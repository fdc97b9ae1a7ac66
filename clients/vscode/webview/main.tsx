/** Puts a chat's page together. */

import { render } from "preact";
import { ask, listen } from "./host";
import { Store } from "./state/store";
import { ApprovalCard } from "./views/approval";
import { Composer } from "./views/composer";
import { Header } from "./views/header";
import { Progress } from "./views/progress";
import { Transcript } from "./views/transcript";

let frame = 0;

// Deltas come far faster than frames.
const store = new Store(() => {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    render(<Chat />, document.getElementById("chat")!);
  });
});

function Chat() {
  const { chat, live } = store;
  if (!chat) return null;
  return (
    <>
      <Header chat={chat} />
      <Transcript store={store} chat={chat} />
      <div class="dock column">
        <Progress chat={chat} live={live} />
        {chat.approvals.map((approval) => (
          <ApprovalCard
            key={approval.id}
            approval={approval}
            items={live?.turn.items ?? []}
            cwd={chat.thread?.cwd ?? ""}
          />
        ))}
        <Composer chat={chat} quotes={store.quotes} onSent={() => store.follow()} />
      </div>
    </>
  );
}

function focusComposer(): void {
  document.querySelector("textarea")?.focus();
}

addEventListener("focus", () => document.activeElement === document.body && focusComposer());
addEventListener("keydown", (event) => {
  const running = store.chat?.subscribed && store.chat.thread?.status.type === "active";
  if (event.key !== "Escape" || event.isComposing) return;
  if (running) void ask("stop");
  focusComposer();
});
listen((message) => (message.type === "focus" ? focusComposer() : store.hear(message)));
void ask("ready");
