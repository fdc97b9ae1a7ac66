/** A block of code, coloured and ready to copy. */

import { common, createLowlight } from "lowlight";
import type { ComponentChild } from "preact";
import { useMemo } from "preact/hooks";
import { HIGHLIGHTED_CHARS } from "../../src/limits";
import { CopyButton } from "../views/buttons";

const lowlight = createLowlight(common);

type Node = ReturnType<typeof lowlight.highlight>["children"][number];

export function CodeBlock({ code, language }: { code: string; language: string }) {
  const nodes = useMemo(() => {
    const shown = code.replace(/\n$/, "");
    if (shown.length > HIGHLIGHTED_CHARS || !lowlight.registered(language)) return shown;
    return lowlight.highlight(language, shown).children.map(coloured);
  }, [code, language]);
  return (
    <div class="code">
      <pre>
        <code>{nodes}</code>
      </pre>
      <CopyButton text={code} label="Copy code" />
    </div>
  );
}

function coloured(node: Node): ComponentChild {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  const classes = [node.properties.className].flat().join(" ");
  return <span class={classes}>{node.children.map(coloured)}</span>;
}
