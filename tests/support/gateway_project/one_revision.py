"""An MCP server that knows one revision of the protocol. The older kind crashes on the newer."""

import json
import sys

[version] = sys.argv[1:]
about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "one", "version": "1"}}
results = {"tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]}}
if version < "2026":
    results["initialize"], common = about | {"protocolVersion": version}, {}
else:
    results["server/discover"] = about | {"supportedVersions": [version]}
    common = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

# Many servers print more than MCP.
print("Ready.\n{}", flush=True)
for message in map(json.loads, sys.stdin):
    if "id" not in message:
        continue
    if message["method"] in results or version < "2026":
        answer = {"result": results[message["method"]] | common}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
