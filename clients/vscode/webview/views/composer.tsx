/** Where the user writes, with the notice that may stand above it. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ChatState } from "../../src/chat/bridge";
import { ask, save, saved } from "../host";
import { Icon, Tool } from "./buttons";
import { Meter } from "./meter";
import { focusTurn } from "./transcript";

const OTHER_MODEL = "";

interface Props {
  chat: ChatState;
  quotes: string[];
  onSent(): void;
}

export function Composer({ chat, quotes, onSent }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  const [text, setText] = useState(saved().draft ?? "");
  const [sending, setSending] = useState(false);
  const running = chat.subscribed && chat.thread?.status.type === "active";

  useLayoutEffect(() => {
    if (document.hasFocus()) box.current?.focus();
  }, []);
  useLayoutEffect(() => save({ draft: text }), [text]);
  useLayoutEffect(() => {
    for (const quote of quotes.splice(0)) setText((now) => `${now && now + "\n"}${quote}`);
  });

  /** The text stays until the server has it, and so does whatever is typed meanwhile. */
  async function submit(action: "send" | "forkAndSend"): Promise<void> {
    const sent = box.current?.value ?? "";
    if (sending || (action === "send" && !sent.trim())) return;
    setSending(true);
    const taken = await ask(action, sent.trim());
    setSending(false);
    if (!taken) return;
    setText((now) => (now.startsWith(sent) ? now.slice(sent.length) : now));
    onSent();
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey) void submit("send");
    else if (event.key === "ArrowUp" && event.altKey) focusTurn(-1);
    else return;
    event.preventDefault();
  }

  return (
    <>
      {chat.notice && (
        <div class="notice" role="alert">
          <Icon name="warning" />
          <p>{chat.notice.text}</p>
          {chat.notice.offersFork && (
            <button class="primary" onClick={() => submit("forkAndSend")}>
              {text.trim() ? "Fork and send" : "Fork"}
            </button>
          )}
          <Tool icon="close" label="Dismiss" iconOnly onClick={() => ask("dismiss")} />
        </div>
      )}
      {chat.archived && (
        <div class="notice archived">
          <Icon name="archive" />
          <p>This thread is archived.</p>
          <button class="secondary" onClick={() => ask("run", "unarchive")}>
            Unarchive
          </button>
        </div>
      )}
      <div class="composer" hidden={chat.archived}>
        <textarea
          ref={box}
          rows={2}
          value={text}
          aria-label="Message"
          placeholder={
            running
              ? "Add to the running turn, or press Esc to stop it"
              : "Ask anything. Shift+Enter adds a line."
          }
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <div class="controls">
          <ModelPicker chat={chat} />
          {chat.usage && <Meter usage={chat.usage} />}
          {chat.thread && !running && (
            <Tool
              icon="fold"
              label="Compact the context"
              iconOnly
              onClick={() => ask("run", "compact")}
            />
          )}
          <span class="spacer" />
          {running && (
            <Tool icon="debug-stop" label="Stop" hint="Stop (Esc)" onClick={() => ask("stop")} />
          )}
          <button
            class="primary send"
            aria-label="Send"
            title="Send (Enter)"
            disabled={sending || !text.trim()}
            onClick={() => submit("send")}
          >
            <Icon name="arrow-up" />
          </button>
        </div>
      </div>
    </>
  );
}

function ModelPicker({ chat: { model, models } }: { chat: ChatState }) {
  if (!model) return null;
  function choose(select: HTMLSelectElement): void {
    void ask("chooseModel", select.value === OTHER_MODEL ? null : select.value);
    if (select.value === OTHER_MODEL) select.value = model ?? "";
  }
  return (
    <select
      aria-label="Model"
      title="The model for the next turn"
      value={model}
      onChange={(event) => choose(event.currentTarget)}
    >
      {[...new Set([...models, model])].map((name) => (
        <option value={name}>{name}</option>
      ))}
      <option value={OTHER_MODEL}>Other…</option>
    </select>
  );
}
