"""Puts the official filesystem server in a cell, and shows what it can and cannot do."""
import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BUILD = Path(sys.argv[1]).resolve()
DEPS = Path(__file__).resolve().parents[1] / "build/deps"
SEARCH_PATH = [BUILD, (DEPS / "node").resolve() / "bin", DEPS / "servers/node_modules/.bin"]
HELPER_TIMEOUT_S = 120  # sudo may ask for a password


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}")


def expect(condition: bool, what: str) -> None:
    if not condition:
        sys.exit(f"demo: expected {what}")


def show(command: str) -> int:
    print(f"$ {command}", flush=True)
    return subprocess.run(shlex.split(command), stdin=subprocess.DEVNULL).returncode


def records(*flags: str) -> list[Any]:
    log = subprocess.check_output(["toolcell", "log", "--json", *flags], text=True)
    return [json.loads(line) for line in log.splitlines()]


class Client:
    """Just enough of an MCP client."""

    def __init__(self, command: str) -> None:
        print(f"$ {command}", flush=True)
        self.process = subprocess.Popen(
            shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.last_id = 0
        self.request("initialize", protocolVersion="2025-11-25", capabilities={},
                     clientInfo={"name": "demo", "version": "1"})
        self.send(method="notifications/initialized")

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method: str, **params: Any) -> Any:
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        for message in map(json.loads, self.process.stdout or ()):
            if message.get("id") == self.last_id and "result" in message:
                return message["result"]
            expect("error" not in message, f"a result, not {message}")
        sys.exit(f"demo: expected an answer to {method}")

    def can(self, tool: str, path: Path, **arguments: Any) -> bool:
        print(f"> {tool} {path}")
        result = self.request("tools/call", name=tool, arguments={"path": str(path), **arguments})
        for part in result["content"]:
            print(textwrap.indent(part["text"].rstrip(), "  "))
        return not result.get("isError")


@contextlib.contextmanager
def helper(path: Path) -> Iterator[None]:
    """Runs toolcelld under sudo for the length of a block. Root needs none."""
    if os.geteuid() == 0:
        yield
        return
    print("Loading eBPF programs needs root, so toolcelld runs under sudo.", flush=True)
    # A user cannot signal root's processes, so a shell stops the helper when its stdin closes.
    script = '"$0" --listen "$1" & read -r _; kill $!; wait'
    with subprocess.Popen(["sudo", "sh", "-c", script, BUILD / "toolcelld", path],
                          stdin=subprocess.PIPE) as process:
        deadline = time.monotonic() + HELPER_TIMEOUT_S
        while not path.exists():
            expect(process.poll() is None and time.monotonic() < deadline, "toolcelld to start")
            time.sleep(0.05)
        os.environ["TOOLCELL_HELPER"] = str(path)
        yield


def show_files(work: Path) -> None:
    for name, text in {"notes/today.txt": "Water the tomatoes.", "notes/.env": "TOKEN=made-up",
                       "private/key.txt": "a made-up key"}.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(text + "\n")

    heading(f"The server is told to serve all of {work}; the cell grants only notes")
    client = Client("toolcell run --name files --write notes --hide notes/.env "
                    f"-- mcp-server-filesystem {shlex.quote(str(work))}")
    heading("A read inside the grant")
    expect(client.can("read_text_file", work / "notes/today.txt"), "the read to succeed")
    heading("An edit, which the log will show as a read, a new file and a rename")
    edits = [{"oldText": "tomatoes", "newText": "beans"}]
    expect(client.can("edit_file", work / "notes/today.txt", edits=edits), "the edit to succeed")
    heading("A read outside the grant: the result names the flag that would allow it")
    expect(not client.can("read_text_file", work / "private/key.txt"), "the read to fail")
    heading("A read of a hidden file")
    expect(not client.can("read_text_file", work / "notes/.env"), "the read to fail")
    client.process.communicate()
    expect(any(record.get("tool") == "edit_file" and record.get("op") == "rename"
               for record in records()), "the kernel's record of the edit")


def show_network() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        heading(f"A connection to this demo's listener on port {port}, which was not granted")
        status = show("toolcell exec --name curl --require ebpf "
                      f"-- curl -sS --max-time 5 http://127.0.0.1:{port}/")
    expect(status != 0 and any(record["type"] == "connect" and record["source"] == "ebpf"
                               for record in records("--denied")),
           "eBPF to refuse the connection")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        top = Path(folder)
        (top / "work").mkdir()
        os.chdir(top / "work")
        os.environ["TOOLCELL_HOME"] = str(top / "state")
        os.environ["PATH"] = ":".join([*map(str, SEARCH_PATH), os.environ["PATH"]])
        with helper(top / "helper.sock"):
            if subprocess.run(["toolcell", "doctor"], stdout=subprocess.DEVNULL).returncode != 0:
                show("toolcell doctor")
                sys.exit("demo: apply the fix above, or run `sudo make demo`")
            show_files(top / "work")
            show_network()
        heading("What was asked, and what the kernel saw")
        expect(show("toolcell log") == 0, "a log")
        heading("The log is a signed hash chain")
        expect(show("toolcell verify") == 0, "the chain to verify")


if __name__ == "__main__":
    main()
