/** One line that opens to show more. */

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./buttons";

interface Props {
  kind: string;
  icon: string;
  summary: ComponentChildren;
  /** Until the user says otherwise. */
  open?: boolean;
  /** Called only when it is open. */
  children(): ComponentChildren;
}

export function Fold({ kind, icon, summary, open = false, children }: Props) {
  const [chosen, choose] = useState<boolean | null>(null);
  const isOpen = chosen ?? open;
  return (
    <div class={`fold ${kind}`}>
      <button class="summary" aria-expanded={isOpen} onClick={() => choose(!isOpen)}>
        <Icon name={icon} />
        {summary}
        <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
      </button>
      {isOpen && <div class="body">{children()}</div>}
    </div>
  );
}
