/** Where the user writes. */

import { useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import type { ChatState } from "../../src/chat/bridge";
import { type Draft, isEmpty } from "../../src/chat/message";
import { isRunning } from "../../src/chat/state";
import { ask } from "../host";
import type { Store } from "../state/store";
import { queryAt, type Writing } from "../state/writing";
import { attach, AttachButton, Attached } from "./attachments";
import { Icon, Tool } from "./buttons";
import { ModeButtons } from "./goal";
import { useMentions } from "./mentions";
import { Meter } from "./meter";
import { focusTurn } from "./transcript";

const OTHER_MODEL = "";

interface Props {
  store: Store;
  chat: ChatState;
}

export function focusComposer(): void {
  document.querySelector("textarea")?.focus();
}

/** The draft. The view that asks is drawn again whenever it changes. */
export function useDraft(writing: Writing): Draft {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useLayoutEffect(() => {
    const watcher = () => redraw(undefined);
    writing.watchers.add(watcher);
    return () => void writing.watchers.delete(watcher);
  }, []);
  return writing.draft;
}

export function Composer({ store, chat }: Props) {
  const { writing } = store;
  const draft = useDraft(writing);
  const running = isRunning(chat);

  function send(): void {
    void store.submit("send");
    focusComposer();
  }

  function onDrop(event: DragEvent): void {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    void attach(writing, event.dataTransfer.files);
  }

  return (
    <div class="composer" hidden={chat.archived && isEmpty(draft)} onDrop={onDrop}>
      <Attached writing={writing} />
      <MessageBox store={store} chat={chat} />
      <div class="controls">
        <ModelPicker chat={chat} />
        <ModeButtons chat={chat} />
        {chat.usage && <Meter usage={chat.usage} />}
        {chat.thread && !running && (
          <Tool
            icon="fold"
            label="Compact the context"
            iconOnly
            onClick={() => ask("run", "compact")}
          />
        )}
        <span class="sending">
          {chat.selection && (
            <Tool
              icon="add"
              label={chat.selection}
              hint="Add the selected text to the message"
              onClick={() => ask("run", "quoteSelection")}
            />
          )}
          <AttachButton writing={writing} />
          {running && (
            <Tool icon="debug-stop" label="Stop" hint="Stop (Esc)" onClick={() => ask("stop")} />
          )}
          <button
            class="primary send"
            aria-label="Send"
            title="Send (Enter)"
            disabled={writing.sending || isEmpty(draft)}
            onClick={send}
          >
            <Icon name="arrow-up" />
          </button>
        </span>
      </div>
    </div>
  );
}

function MessageBox({ store, chat }: Props) {
  const { writing } = store;
  const { text } = useDraft(writing);
  const box = useRef<HTMLTextAreaElement>(null);
  /** Where the user has just typed. Moving the caret opens no list of files. */
  const [caret, setCaret] = useState(0);
  const mentions = useMentions(queryAt(text, caret), (path) => {
    const after = writing.complete(caret, path);
    box.current!.value = writing.draft.text;
    box.current!.setSelectionRange(after, after);
    setCaret(0);
  });

  useLayoutEffect(() => {
    if (document.hasFocus()) box.current?.focus();
  }, []);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing) return;
    if (mentions.onKey(event)) return event.preventDefault();
    // An Enter that is held down has just answered an approval, and is not meant for this box.
    if (event.key === "Enter" && !event.shiftKey) void (event.repeat || store.submit("send"));
    else if (event.key === "ArrowUp" && event.altKey) focusTurn(-1);
    else return;
    event.preventDefault();
  }

  /** Text that is copied from a document often comes with a picture of itself. */
  function onPaste(event: ClipboardEvent): void {
    const { files, types } = event.clipboardData ?? {};
    if (!files?.length || (types?.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    void attach(writing, files);
  }

  return (
    <>
      {mentions.list}
      <textarea
        ref={box}
        rows={2}
        value={text}
        aria-label="Message"
        {...mentions.aria}
        placeholder={
          isRunning(chat)
            ? "Add to the running turn, or press Esc to stop it"
            : "Ask anything. @ names a file, and Shift+Enter adds a line."
        }
        onInput={({ currentTarget }) => {
          writing.edit({ text: currentTarget.value });
          setCaret(currentTarget.selectionStart);
        }}
        onKeyUp={({ currentTarget }) => currentTarget.selectionStart === caret || setCaret(0)}
        onClick={() => setCaret(0)}
        onBlur={() => setCaret(0)}
        onKeyDown={onKeyDown}
        onPaste={onPaste}
      />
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
