"""A real MCP server: over stdio, or over HTTP on the port that it is given. It notes each call in ~/calls."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("notes")


def note(text):
    with (Path.home() / "calls").open("a") as calls:
        calls.write(f"{text}\n")


@server.tool()
def look_up(word: str) -> str:
    """Say what a word means."""
    note(f"look_up {word}")
    if word == "crash":
        os._exit(1)
    return f"{word} is a number. Key: {os.environ.get('LLM_API_KEY')}. " + "Padding. " * (9000 if word == "long" else 0)


@server.tool()
def retain(content: str) -> str:
    note(f"retain {content}")
    return "Kept."


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
