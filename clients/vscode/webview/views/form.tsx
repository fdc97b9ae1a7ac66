/** Puts the model's questions, or an MCP server's form, to the user. */

import type { RequestId } from "@protocol";
import { useState } from "preact/hooks";
import type { Answer, ChatState } from "../../src/chat/bridge";
import { faultIn, type Field, type Form, type Values, valuesOf } from "../../src/chat/forms";
import { ask } from "../host";
import { literal } from "../text/terminal";
import { Asker } from "./agents";
import { useSeen } from "./approval";
import { Icon } from "./buttons";
import { focusComposer } from "./composer";

export function FormCard({ id, form, chat }: { id: RequestId; form: Form; chat: ChatState }) {
  const [entered, setEntered] = useState<Values>({});
  const [isTried, setTried] = useState(false);
  const asked = chat.approvals.find((each) => each.id === id);
  const asker = chat.agents.find((each) => each.id === asked?.params.threadId);
  const isSeen = useSeen(chat.visible);
  const values = valuesOf(form.fields, entered);
  const fault = faultIn(form.fields, values);

  function answer(given: Answer, { detail: clicks }: MouseEvent): void {
    if (!isSeen || clicks > 1) return;
    if (given !== "decline" && fault) return setTried(true);
    void ask("answer", id, given);
    focusComposer();
  }

  return (
    <section class="approval form" aria-label={form.title}>
      <div class="question">
        <Icon name="question" /> <span role="alert">{literal(form.title)}</span>
        {chat.approvals.length > 1 && <span class="tag">1 of {chat.approvals.length}</span>}
      </div>
      {asker && <Asker agent={asker} />}
      <div class="details">
        <div>
          {form.message && <p>{literal(form.message)}</p>}
          {form.url && <pre>{literal(form.url)}</pre>}
          {form.fields.map((field) => (
            <Entry
              field={field}
              value={Object.hasOwn(entered, field.name) ? entered[field.name] : field.initial}
              onChange={(value) => setEntered({ ...entered, [field.name]: value })}
            />
          ))}
        </div>
      </div>
      {isTried && fault && (
        <div class="bad" role="alert">
          {fault}
        </div>
      )}
      <div class="choices">
        <button class="primary" aria-disabled={!isSeen} onClick={(e) => answer({ values }, e)}>
          {form.url ? "Open the page" : form.fields.length ? "Answer" : "Agree"}
        </button>
        <button class="secondary" aria-disabled={!isSeen} onClick={(e) => answer("decline", e)}>
          Decline
        </button>
      </div>
    </section>
  );
}

interface EntryProps {
  field: Field;
  value: unknown;
  onChange(value: unknown): void;
}

function Entry({ field, value, onChange }: EntryProps) {
  const { kind, choices, label, hint, name } = field;
  const picked: unknown[] = Array.isArray(value) ? value : [value].filter((each) => each != null);
  const toggled = (choice: string) =>
    picked.includes(choice) ? picked.filter((each) => each !== choice) : [...picked, choice];
  return (
    <fieldset>
      <legend>
        {literal(label)} {field.required && <span class="tag">required</span>}
      </legend>
      {hint && <p>{literal(hint)}</p>}
      {choices.map((choice) => (
        <label>
          <input
            type={kind === "many" ? "checkbox" : "radio"}
            name={name}
            checked={picked.includes(choice.value)}
            onChange={() => onChange(kind === "many" ? toggled(choice.value) : choice.value)}
          />
          {literal(choice.label)} {choice.hint && <small>{literal(choice.hint)}</small>}
        </label>
      ))}
      {kind === "boolean" && (
        <label>
          <input type="checkbox" checked={value === true} onChange={() => onChange(!value)} /> Yes
        </label>
      )}
      {(kind === "text" || kind === "number" || kind === "integer") && (
        <input
          type="text"
          aria-label={label}
          placeholder={choices.length ? "Or your own answer" : ""}
          value={String(value ?? "")}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      )}
    </fieldset>
  );
}
