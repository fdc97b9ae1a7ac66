import assert from "node:assert/strict";
import { test } from "node:test";
import { sidesOf } from "./markers";

const conflict = (ours: string, base: string, theirs: string, label = "now") =>
  `<<<<<<< ${label}\n${ours}||||||| base\n${base}=======\n${theirs}>>>>>>> other\n`;

test("each side has its own lines and the common ones, with their line ends", () => {
  const marked = `a\n${conflict("1\n", "2\n", "3\n")}b\n${conflict("", "4\n", "5\n", "now:x")}c`;
  const sides = { ours: "a\n1\nb\nc", base: "a\n2\nb\n4\nc", theirs: "a\n3\nb\n5\nc" };
  assert.deepEqual(sidesOf(marked, "now"), sides);
  assert.equal(sidesOf(marked.replaceAll("\n", "\r\n"), "now")?.ours, "a\r\n1\r\nb\r\nc");
});

test("another conflict's markers stay as text", () => {
  const inner = conflict("1\n", "2\n", "3\n", "this fork");
  const sides = { ours: `${inner}4\n`, base: inner + inner, theirs: `${inner}1\n` };
  assert.deepEqual(sidesOf(inner + conflict("4\n", inner, "1\n"), "now"), sides);
});

test("a longer rule is text, and one that could be the marker gives no sides", () => {
  assert.equal(sidesOf(conflict("", "Headline\n========\n", ""), "now")?.theirs, "");
  assert.equal(sidesOf(conflict("", "Heading\n=======\n", ""), "now"), undefined);
});

test("a file with no whole conflict has no sides", () => {
  assert.equal(sidesOf("plain\n", "now"), undefined);
  assert.equal(sidesOf("<<<<<<< now\n1\n", "now"), undefined);
  assert.equal(sidesOf("<<<<<<< now\n1\n>>>>>>> other\n", "now"), undefined);
});
