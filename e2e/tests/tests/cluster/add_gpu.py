"""A mutating webhook that gives a pod's first container a GPU. Usage: add_gpu.py PORT CERTIFICATE KEY"""

import base64
import http.server
import json
import ssl
import sys

PATCH = [{"op": "add", "path": "/spec/containers/0/resources", "value": {"limits": {"amd.com/gpu": "1"}}}]


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = base64.b64encode(json.dumps(PATCH).encode()).decode()
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[2], sys.argv[3])
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
