/** The turns that are on screen, and the ways to the rest. */

import { Fragment } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { ChatState } from "../../src/chat/bridge";
import { sourceFolderOf } from "../../src/workspaces/workspace";
import { ask } from "../host";
import type { Store } from "../state/store";
import { Icon, Tool } from "./buttons";
import { useScrolling } from "./scrolling";
import { TurnView } from "./turn";

export function Transcript({ store, chat }: { store: Store; chat: ChatState }) {
  const { turns, hasOlder, hasNewer, gaps } = store;
  const { thread } = chat;
  const { atEnd, props } = useScrolling(store.jump, hasNewer);
  const inherited = store.inherited(turns);
  const own = thread ? [thread.cwd] : [];
  // A fork with files has its own copy of what an inherited turn changed.
  const source = thread && sourceFolderOf(thread);
  const active = thread?.status.type === "active";
  const startsEmpty = store.loaded && !hasOlder && !inherited && thread?.forkedFromId;
  const canRetry = !active && !hasNewer && !chat.archived && !chat.outage;
  const isForkPoint = (index: number) =>
    index + 1 === inherited && (inherited < turns.length || !hasNewer);

  function onKeyDown(event: KeyboardEvent): void {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.key === "Home") void store.goTo("start");
    else if (event.key === "End") store.follow();
    else if (step && event.altKey) focusTurn(step);
    else return;
    event.preventDefault();
  }

  return (
    <div class="transcript">
      <main
        {...props}
        tabIndex={0}
        aria-label="Conversation"
        aria-busy={active}
        onKeyDown={onKeyDown}
      >
        <div class="column">
          {!thread && !turns.length && <Welcome />}
          {hasOlder && (
            <More key={turns[0]?.id} label="Earlier turns" load={() => store.extend("older")} />
          )}
          {gaps.map((gap) => (
            <div class="note failure" role="alert">
              <Icon name="warning" /> {gap}
              <button class="link" onClick={() => ask("run", "repair")}>
                Go on without it
              </button>
            </div>
          ))}
          {startsEmpty && <ForkPoint parent={chat.parentTitle} />}
          {turns.map((turn, index) => (
            <Fragment key={turn.id}>
              <TurnView
                turn={turn}
                folders={index < inherited && source ? [...own, source] : own}
                inherited={index < inherited}
                elsewhere={active && !chat.loaded && index === turns.length - 1}
                onRetry={canRetry && index === turns.length - 1 ? () => store.retry() : undefined}
                onRewind={() => store.rewind(turn)}
              />
              {isForkPoint(index) && <ForkPoint parent={chat.parentTitle} />}
            </Fragment>
          ))}
          {hasNewer && (
            <More key={turns.at(-1)?.id} label="Later turns" load={() => store.extend("newer")} />
          )}
        </div>
      </main>
      {!atEnd && (
        <div class="jumps">
          <Tool
            icon="fold-up"
            label="Go to the start"
            iconOnly
            onClick={() => store.goTo("start")}
          />
          <Tool icon="fold-down" label="Go to the end" iconOnly onClick={() => store.follow()} />
        </div>
      )}
    </div>
  );
}

export function focusTurn(step: number): void {
  const turns = [...document.querySelectorAll<HTMLElement>(".turn")];
  const at = turns.findIndex((turn) => turn.contains(document.activeElement));
  const next = at < 0 ? turns.at(-1) : turns[at + step];
  (next ?? (step > 0 ? document.querySelector("textarea") : null))?.focus();
}

function More({ label, load }: { label: string; load(): unknown }) {
  const ref = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    const observer = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && load(), {
      root: ref.current!.closest("main"),
      rootMargin: "300px",
    });
    observer.observe(ref.current!);
    return () => observer.disconnect();
  }, []);
  return (
    <button ref={ref} class="link more" onClick={load}>
      {label}
    </button>
  );
}

function ForkPoint({ parent }: { parent: ChatState["parentTitle"] }) {
  return (
    <div class="fork-point">
      <Icon name="repo-forked" />
      <span>
        Forked from{" "}
        {parent ? (
          <button class="link" onClick={() => ask("openParent")}>
            {parent}
          </button>
        ) : (
          parent === null && "a thread that is gone"
        )}
      </span>
    </div>
  );
}

function Welcome() {
  return (
    <div class="welcome">
      <Icon name="comment-discussion" />
      <h2>What shall we work on?</h2>
      <p>
        You can fork at any turn to try another way, with its own copy of the files if you like.
      </p>
    </div>
  );
}
