/** How full the model's context is, and what the thread has cost. */

import type { ThreadTokenUsage } from "@protocol";

const NEARLY_FULL = 80;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function tokens(count: number): string {
  return compact.format(count).replace("K", "k");
}

export function cost({ costUsd }: { costUsd?: number | null }): string {
  return costUsd == null ? "" : ` · $${costUsd.toFixed(costUsd >= 0.1 ? 2 : 4)}`;
}

export function Meter({ usage }: { usage: ThreadTokenUsage }) {
  const used = usage.last.totalTokens;
  const size = usage.modelContextWindow;
  if (!size) {
    const hint = "Set model_context_window in config.toml to see how full the context is";
    return (
      <span class="meter" title={hint}>
        {tokens(used)} tokens{cost(usage)}
      </span>
    );
  }
  const percent = Math.min(100, Math.round((100 * used) / size));
  return (
    <span
      class={percent < NEARLY_FULL ? "meter" : "meter full"}
      title={`${percent}% of the context is used`}
      role="meter"
      aria-label="Context"
      aria-valuenow={percent}
    >
      <span class="bar">
        <span style={{ width: `${percent}%` }} />
      </span>
      {tokens(used)} / {tokens(size)}
      {cost(usage)}
    </span>
  );
}
