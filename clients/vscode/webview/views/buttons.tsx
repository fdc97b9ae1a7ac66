/** Icons and small buttons. */

import { useState } from "preact/hooks";

export function Icon({ name }: { name: string }) {
  const spins = name === "loading" ? " codicon-modifier-spin" : "";
  return <span class={`codicon codicon-${name}${spins}`} aria-hidden="true" />;
}

interface Props {
  icon: string;
  label: string;
  hint?: string;
  iconOnly?: boolean;
  onClick(): unknown;
}

export function Tool({ icon, label, hint, iconOnly, onClick }: Props) {
  return (
    <button class="tool" title={hint ?? label} aria-label={label} onClick={onClick}>
      <Icon name={icon} />
      {!iconOnly && <span class="label">{label}</span>}
    </button>
  );
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  return (
    <span class="copy" onMouseLeave={() => setCopied(false)} onFocusOut={() => setCopied(false)}>
      <Tool icon={copied ? "check" : "copy"} label={label} iconOnly onClick={copy} />
    </span>
  );
}
