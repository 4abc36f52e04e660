// node resend.mjs CLIENT URL: a refund that is resent until it is answered, then two deliberate pairs.
const [kind, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  kind === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const options = kind === "2-auto" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

function refund(order, timeout = 20000) {
  const params = { name: "refund", arguments: { order } };
  return kind === "1" ? client.callTool(params, undefined, { timeout }) : client.callTool(params, { timeout });
}

const giveUps = [];
for (let attempt = 0; attempt < 2; attempt++) {
  await refund("resent", 700).catch((error) => giveUps.push(error.message));
}
const result = await refund("resent");
await refund("in turn");
await refund("in turn");
await Promise.all([refund("parallel"), refund("parallel")]);
await client.close();
console.log(JSON.stringify({ giveUps, result }));
