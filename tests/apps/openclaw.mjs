// An operator of OpenClaw's gateway: sends one prompt, and allows whatever asks for approval.
import { randomUUID } from "node:crypto";

const [folder, token, message] = process.argv.slice(2);
const { GatewayClient } = await import(`${folder}/dist/plugin-sdk/gateway-runtime.js`);
const approvals = [];
const answers = [];
const { promise: connected, resolve, reject } = Promise.withResolvers();
const client = new GatewayClient({
  url: "ws://127.0.0.1:18789",
  token,
  clientName: "gateway-client",
  mode: "backend",
  deviceIdentity: null,
  caps: ["approvals"],
  scopes: ["operator.admin", "operator.approvals"],
  preauthHandshakeTimeoutMs: 120_000,
  onHelloOk: resolve,
  onConnectError: reject,
  onEvent({ event, payload }) {
    if (event === "plugin.approval.requested") {
      approvals.push(payload.request);
      const answer = { id: payload.id, decision: "allow-once" };
      answers.push(client.request("plugin.approval.resolve", answer, { timeoutMs: null }));
    }
  },
});
client.start();
await connected;
const asked = { message, agentId: "main", idempotencyKey: randomUUID() };
const { result } = await client.request("agent", asked, { expectFinal: true, timeoutMs: null });
await Promise.all(answers);
console.log(JSON.stringify({ approvals, result }));
client.stop();
