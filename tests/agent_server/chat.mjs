// A conversation through the JavaScript SDK, with the requests that its `useStream` hook makes.
import { readFileSync, writeFileSync } from "node:fs";
import { Client } from "@langchain/langgraph-sdk";

const { apiUrl, apiKey, bench, payment } = JSON.parse(readFileSync(0, "utf8"));
const client = new Client({ apiUrl, apiKey });
const { thread_id: thread } = await client.threads.create();
const human = (content) => ({ messages: [{ type: "human", content }] });
const decide = (decision) => ({ input: {}, command: { resume: { decisions: [decision] } } });
let history = [];

async function submit(request) {
  const checkpoint = history[0]?.checkpoint;
  const streamMode = ["values", "messages-tuple", "custom", "tools"];
  const tools = [];
  const parts = client.runs.stream(thread, "batched", { checkpoint, streamMode, ...request });
  for await (const { event, data } of parts) {
    if (event === "error") throw new Error(JSON.stringify(data));
    if (event === "tools") tools.push(data.event);
  }
  history = await client.threads.getHistory(thread, { limit: 100 });
  const { values, tasks } = history[0];
  return { messages: values.messages, asked: tasks[0]?.interrupts[0].value, tools };
}

function before(message) {
  const has = (state) => state.values.messages?.some(({ id }) => id === message.id);
  return history.findLast(has).parent_checkpoint;
}

// The first connection breaks once half of the reply has been heard.
async function reconnect() {
  const connections = [];
  let cut;
  async function breakable(url, options) {
    const response = await fetch(url, options);
    connections.push(options.method);
    const start = (controller) => (cut = () => controller.error(new TypeError("terminated")));
    return new Response(response.body.pipeThrough(new TransformStream({ start })), response);
  }
  const flaky = new Client({ apiUrl, apiKey, callerOptions: { fetch: breakable } });
  const request = { input: human(bench), streamMode: "messages-tuple" };
  const heard = [];
  for await (const { event, data } of flaky.runs.stream(null, "talker", request)) {
    if (event === "messages" && data[0].content && heard.push(data[0].content) === 1) {
      cut();
      writeFileSync(`${bench}/release`, "");
    }
  }
  return { connections, heard };
}

const seen = {};
seen.chat = await submit({ input: human("[]") });
seen.paused = await submit({ input: human(payment) });
seen.approved = await submit(decide({ type: "approve" }));
const [{ name, args }] = (await submit({ input: human(payment) })).asked.action_requests;
const edited_action = { name, args: { ...args, amount: "20" } };
seen.edited = await submit(decide({ type: "edit", edited_action }));
seen.regenerated = await submit({ checkpoint: before(seen.edited.messages.at(-1)) });
seen.reworded = await submit({ input: human("[ ]"), checkpoint: before(seen.edited.messages[2]) });
seen.reconnected = await reconnect();
console.log(JSON.stringify({ thread, ...seen }));
