/** What the running turn is up to, and for how long. */

import { useEffect, useState } from "preact/hooks";
import type { ChatState } from "../../src/chat/bridge";
import type { Store } from "../state/store";
import { clock, silenceOf } from "../state/words";
import { Icon } from "./buttons";

const STEP_ICONS = { pending: "circle-large", inProgress: "arrow-circle-right", completed: "pass" };

interface Props {
  store: Store;
  chat: ChatState;
}

export function Progress({ store, chat }: Props) {
  const working = chat.thread?.status.type === "active" && !chat.approvals.length;
  return (
    <div class="progress" role="status">
      {working && <Working store={store} chat={chat} />}
    </div>
  );
}

function Working({ store, chat }: Props) {
  const now = useNow();
  const live = store.live?.turn.status === "inProgress" ? store.live : null;
  const silence = chat.loaded ? silenceOf(live, now) : undefined;
  const doing = live?.retrying ? `Trying again: ${live.retrying}` : "Working";
  // The times are hidden from a screen reader, which would read them out every second.
  return (
    <>
      <div class="steps">
        {live?.plan.map(({ step, status }) => (
          <div class={`note step ${status}`}>
            <Icon name={STEP_ICONS[status]} /> {step}
          </div>
        ))}
      </div>
      <div class="note">
        <Icon name="loading" />
        <span>{chat.loaded ? doing : "Running in another window"}</span>
        {live && <time aria-hidden="true">{clock(now - live.beganAt)}</time>}
      </div>
      {silence && (
        <div class="note">
          <Icon name="watch" />
          <span>
            No word from the model<span aria-hidden="true"> for {clock(silence)}</span>.
          </span>
          <button class="link" onClick={() => store.restart()}>
            Stop and retry
          </button>
        </div>
      )}
    </>
  );
}

function useNow(): number {
  const [, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
