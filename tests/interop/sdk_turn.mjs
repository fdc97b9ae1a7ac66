// Runs one turn with the TypeScript SDK, and prints its result. The argument is JSON.
import { Codex } from "@openai/codex-sdk";

const { codex, thread: options, resume, input, turn } = JSON.parse(process.argv[2]);
const client = new Codex(codex);
const thread = resume ? client.resumeThread(resume, options) : client.startThread(options);
console.log(JSON.stringify({ ...(await thread.run(input, turn)), id: thread.id }));
