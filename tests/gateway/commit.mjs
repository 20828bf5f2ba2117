// Reads a repository's status, gives up on one commit, and waits for the approval of another.
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { url, headers, reviewer, repo } = JSON.parse(await text(process.stdin));
const asReviewer = { "x-api-key": reviewer, "content-type": "application/json" };

async function until(look) {
  for (;;) {
    const found = await look();
    if (found) return found;
    await pause(100);
  }
}

async function card() {
  const answer = await fetch(`${url}/api/v1/reviews?status=pending&tool=git_commit`, { headers: asReviewer });
  return (await answer.json()).items.find((each) => each.args.repo_path === repo);
}

const client = new Client({ name: "test", version: "1" });
const address = new URL(`${url}/mcp/git`);
await client.connect(new StreamableHTTPClientTransport(address, { requestInit: { headers } }));
const call = (name, more, options) =>
  client.callTool({ name, arguments: { repo_path: repo, ...more } }, undefined, {
    timeout: 150_000,
    ...options,
  });

const { tools } = await client.listTools({}, { timeout: 150_000 });
const status = await call("git_status");

const giveUp = new AbortController();
const unwanted = call("git_commit", { message: "Oops" }, { signal: giveUp.signal }).catch(() => {});
await until(card);
giveUp.abort();
await unwanted;
await until(async () => !(await card()));

const commit = call("git_commit", { message: "Add the notes" });
await fetch(`${url}/api/v1/reviews/${(await until(card)).id}/decision`, {
  method: "POST",
  headers: asReviewer,
  body: JSON.stringify({ type: "approve" }),
});

console.log(
  JSON.stringify({
    tools: tools.map((tool) => tool.name),
    status: status.content[0].text,
    commit: (await commit).content[0].text,
  }),
);
await client.close();
