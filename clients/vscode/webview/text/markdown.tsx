/** Markdown as elements. It goes from tokens to nodes, so that no HTML is ever made or parsed. */

import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { CodeBlock } from "./code";
import { Link } from "./link";

const parser = new MarkdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false }); // or `setup.py` would be a site in Paraguay

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{nodesOf(parser.parse(text, {}))}</div>, [text]);
}

function nodesOf(tokens: Token[]): ComponentChild[] {
  const outer: [Token, ComponentChild[]][] = [];
  let nodes: ComponentChild[] = [];
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting === 1) {
      outer.push([token, nodes]);
      nodes = [];
    } else if (token.nesting === -1) {
      const [opening, siblings] = outer.pop()!;
      siblings.push(container(opening, nodes));
      nodes = siblings;
    } else nodes.push(leaf(token));
  }
  return nodes;
}

function container(token: Token, children: ComponentChild[]): ComponentChild {
  const attribute = (name: string) => String(token.attrGet(name) ?? "");
  switch (token.tag) {
    case "a":
      return <Link target={attribute("href")}>{children}</Link>;
    case "ol":
      return <ol start={Number(attribute("start") || 1)}>{children}</ol>;
    case "th":
    case "td":
      return h(token.tag, { class: attribute("style").replace("text-align:", "align-") }, children);
    default:
      return h(token.tag, null, children);
  }
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return nodesOf(token.children ?? []);
    case "fence":
    case "code_block":
      return <CodeBlock code={token.content} language={token.info.trim().split(/\s/)[0] ?? ""} />;
    case "code_inline":
      return <code>{token.content}</code>;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    case "image": // Loading it would send its address, and whatever a model put there, to a server.
      return <Link target={String(token.attrGet("src"))}>{`image: ${token.content}`}</Link>;
    default:
      return token.content;
  }
}
