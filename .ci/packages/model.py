"""A scripted Chat Completions server on loopback that fixes the test kit's buggy project. It prints its port.

Usage: model.py KEY
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

STEPS = [("bash", {"command": "sed -i 's|) // len|) / len|' stats.py"}), ("task_done", {})]
REVIEW = {"explanation": "It no longer rounds down.", "faults": [], "waived": [], "confidence": 95}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if "tools" not in request:
        return {"delta": {"content": json.dumps(REVIEW)}, "finish_reason": "stop"}
    step = sum(message["role"] == "assistant" for message in request["messages"])
    name, arguments = STEPS[min(step, len(STEPS) - 1)]
    call = {"index": 0, "id": f"call{step}", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {sys.argv[1]}":
            self.send_error(401)
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [answer(request)]})}\n\ndata: [DONE]\n\n".encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
