/** Markdown as elements. It goes from tokens to nodes, so that no HTML is ever made or parsed. */

import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { CodeBlock } from "./code";
import { Link, MaybeFile } from "./link";
import { looksLikePath, mayBePath, piecesOf } from "./paths";

const parser = new MarkdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false }); // or `setup.py` would be a site in Paraguay
const isSafe = parser.validateLink;
parser.validateLink = (address) => /^file:/i.test(address) || isSafe(address);

const TASK = /^\[([ xX])\] /;

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{nodesOf(parser.parse(text, {}))}</div>, [text]);
}

function nodesOf(tokens: Token[]): ComponentChild[] {
  const outer: [Token, ComponentChild[]][] = [];
  let nodes: ComponentChild[] = [];
  for (const [index, token] of tokens.entries()) {
    if (token.hidden) continue;
    if (tokens[index - 2]?.type === "list_item_open") nodes.push(takeCheckbox(token));
    if (token.nesting === 1) {
      outer.push([token, nodes]);
      nodes = [];
    } else if (token.nesting === -1) {
      const [opening, siblings] = outer.pop()!;
      siblings.push(container(opening, nodes));
      nodes = siblings;
    } else
      nodes.push(
        leaf(
          token,
          outer.some(([{ tag }]) => tag === "a"),
        ),
      );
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

/** Takes the `[ ]` or `[x]` from the first text of a list's item, and gives its box. */
function takeCheckbox({ content, children }: Token): ComponentChild {
  const mark = content.match(TASK)?.[1];
  const first = children?.[0];
  if (!mark || !first || !TASK.test(first.content)) return null;
  first.content = first.content.replace(TASK, "");
  return (
    <input
      type="checkbox"
      checked={mark !== " "}
      tabIndex={-1}
      aria-readonly
      onClick={(event) => event.preventDefault()}
    />
  );
}

/** A link to the file that a word names, if it names one. */
function linked(word: string): ComponentChild {
  return looksLikePath(word) ? <MaybeFile path={word}>{word}</MaybeFile> : word;
}

function leaf(token: Token, inLink: boolean): ComponentChild {
  const { content } = token;
  switch (token.type) {
    case "text": {
      const pieces = inLink ? [] : piecesOf(content);
      return pieces.some(looksLikePath) ? pieces.map(linked) : content;
    }
    case "inline":
      return nodesOf(token.children ?? []);
    case "fence":
    case "code_block":
      return <CodeBlock code={token.content} language={token.info.trim().split(/\s/)[0] ?? ""} />;
    case "code_inline": {
      const code = <code>{content}</code>;
      return !inLink && mayBePath(content) ? <MaybeFile path={content}>{code}</MaybeFile> : code;
    }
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
