// Drives the part of Happy that talks to Codex, in place of Happy's relay and a phone.
import { readdirSync } from "node:fs";

const dist = process.argv[2];
const bundle = readdirSync(dist).find((name) => /^types-.*\.mjs$/.test(name));
const exported = Object.values(await import(`${dist}/${bundle}`));
const client = new (exported.find((each) => each?.name === "CodexAppServerClient"))();
const seen = { events: [], approvals: [] };
client.setEventHandler((event) => seen.events.push(event));
client.setApprovalHandler(async (asked) => {
  seen.approvals.push(asked);
  return "approved";
});

const settings = { cwd: process.cwd(), approvalPolicy: "untrusted", sandbox: "workspace-write" };
await client.connect();
const { threadId } = await client.startThread(settings);
await client.sendTurnAndWait("one", { ...settings, effort: "medium" });
await client.disconnect();

await client.connect();
await client.resumeThread({ threadId, ...settings });
await client.sendTurnAndWait("two", settings);
seen.goal = await client.setGoal({ threadId, objective: "Finish", status: "paused" });
await client.clearGoal({ threadId });
await client.disconnect();
console.log(JSON.stringify(seen));
