import assert from "node:assert/strict";
import { test } from "node:test";
import { resultOf } from "./approvals";
import type { Approval } from "./bridge";
import { faultIn, formOf, valuesOf } from "./forms";

function elicitation(own: object): Approval {
  const params = { threadId: "t", serverName: "mail", mode: "form" as const, message: "?", ...own };
  return { id: 1, method: "mcpServer/elicitation/request", params };
}

test("an MCP server's form is checked, and goes back in the types of its schema", () => {
  const properties = {
    age: { type: "integer", title: "Age", minimum: 1 },
    size: { type: "string", oneOf: [{ const: "s", title: "Small" }], default: "s" },
    tags: { type: "array", items: { enum: ["a", "b"] } },
    agrees: { type: "boolean" },
    constructor: null,
  };
  const asked = elicitation({ requestedSchema: { properties, required: ["age", "agrees"] } });
  const { fields } = formOf(asked)!;

  const faults = ["", "1.5", "0", "7"].map((age) => faultIn(fields, valuesOf(fields, { age })));
  assert.deepEqual(faults, [
    "Age is required.",
    "Age must be a whole number.",
    "Age must be at least 1.",
    undefined,
  ]);
  assert.deepEqual(resultOf(asked, { values: valuesOf(fields, { age: "7", tags: ["b"] }) }), {
    action: "accept",
    content: { age: 7, size: "s", tags: ["b"], agrees: false },
  });
});

test("only a web page is offered for a visit", () => {
  const urls = ["https://a.example/", "command:workbench.action.quit"];
  const offered = urls.map((url) => formOf(elicitation({ mode: "url", url }))?.url);
  assert.deepEqual(offered, [urls[0], undefined]);
});

test("the model gets the answers that were given, and an empty reply if none was", () => {
  const questions = ["db", "name"].map((id) => ({ id, header: id, question: id }));
  const params = { threadId: "t", turnId: "u", itemId: "i", isBlocking: true, questions };
  const asked: Approval = { id: 1, method: "item/tool/requestUserInput", params };
  const values = valuesOf(formOf(asked)!.fields, { db: "SQLite", name: " " });

  assert.deepEqual(resultOf(asked, { values }), { answers: { db: { answers: ["SQLite"] } } });
  assert.deepEqual(resultOf(asked, "decline"), { answers: {} });
});
