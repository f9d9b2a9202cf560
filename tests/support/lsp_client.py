"""A minimal Language Server Protocol client."""

import itertools
import json
import queue
import subprocess
import threading

from support.harness import GPUBUILD


class LspClient:
    def __init__(self, project):
        self._root, self._ids, self._messages = (
            project.root,
            itertools.count(1),
            queue.SimpleQueue(),
        )
        self.process = subprocess.Popen(
            [GPUBUILD, "lsp"], env=project.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.diagnostics = {}  # the latest, by URI
        threading.Thread(target=self._read_messages, daemon=True).start()
        self.request("initialize", capabilities={}, processId=None, rootUri=None)

    def _read_messages(self):
        length = 0
        for line in self.process.stdout:
            if line.startswith(b"Content-Length"):
                length = int(line.split()[1])
            elif not line.strip():
                self._messages.put(json.loads(self.process.stdout.read(length)))

    def _receive(self):
        message = self._messages.get(timeout=60)
        if message.get("method") == "textDocument/publishDiagnostics":
            self.diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
        return message

    def send_bytes(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def request(self, method, **params):
        id = next(self._ids)
        self.send_bytes(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()
        )
        while (message := self._receive()).get("id") != id:
            pass
        return message["result"]

    def get_uri(self, name):
        return (self._root / name).resolve().as_uri()

    def open_file(self, name, text=None):
        text = (self._root / name).read_text() if text is None else text
        document = {"uri": self.get_uri(name), "languageId": "", "version": 0, "text": text}
        self.notify("textDocument/didOpen", textDocument=document)

    def change_file(self, name, text):
        document = {"uri": self.get_uri(name), "version": next(self._ids)}
        self.notify(
            "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
        )

    def request_at(self, method, name, line, character):
        position = {"line": line, "character": character}
        return self.request(
            f"textDocument/{method}", textDocument={"uri": self.get_uri(name)}, position=position
        )

    def wait_for_message(self, name, text):
        """Return the first diagnostic of the file `name` whose message contains `text`."""
        while True:
            for diagnostic in self.diagnostics.get(self.get_uri(name), ()):
                if text in diagnostic["message"]:
                    return diagnostic
            self._receive()

    def wait_until_clean(self, name):
        while self.diagnostics.get(self.get_uri(name)) != []:
            self._receive()

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(20) == 0
