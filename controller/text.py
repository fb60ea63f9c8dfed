"""Keeps text from users and models as text, wherever it is shown or stored."""

import re
from collections.abc import Iterable, Sequence

from ..receipts.outputs import Outputs

# Controls, bidirectional marks, invisible characters that can hide or reorder text, and lone surrogates.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int | None = None) -> str:
    line = " ".join(visible(text).split())
    return line if most is None or len(line) <= most else f"{line[: most - 1]}…"


def markdown_cell(text: str, most: int = 500) -> str:
    return re.sub(r"([\\`*_\[\]|])", r"\\\1", one_line(text, most)).replace("&", "&amp;").replace("<", "&lt;")


def clip(text: str, most: int) -> str:
    """The head and tail of a text that is too long, and how much lay between."""
    if len(text) <= most:
        return text
    head, tail = text[: most // 2], text[len(text) - most // 2 :]
    head, tail = head[: head.rfind("\n") + 1] or head, tail[tail.find("\n") + 1 :] or tail
    cut = text[len(head) : len(text) - len(tail)]
    lines = cut.count("\n")
    return f"{head}[… {len(cut):,} characters in {lines:,} lines cut …]\n{tail}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block whose fence is longer than any inside."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}{'' if text.endswith(chr(10)) else chr(10)}{fence}"


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def line_end(text: str) -> str:
    """The line end that a text mostly uses."""
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=lambda end: counts[end])


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 5, total: int = 0) -> str:
    """`total` is their number, where `names` is already only a part."""
    hidden = max(total, len(names)) - len(names[:most])
    more = f" and {hidden:,} more" if hidden else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def section(title: str, body: str) -> str:
    return f"## {title}\n\n{body.strip(chr(10))}" if body.strip() else ""


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def indented(lines: Iterable[str]) -> str:
    """A list to follow a sentence that ends in a colon."""
    return "".join(f"\n  {one_line(line)}" for line in lines)


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m|\x1b\(B", "", text)


def preview(outputs: Outputs, output: bytes | str, most: int) -> str:
    """Text for a model: whole if it is short, else its head and tail and the ID of the saved whole."""
    data = output.encode(errors="backslashreplace") if isinstance(output, str) else output
    if is_binary(data) and len(data) > 200:
        return f"[binary output, {len(data):,} bytes cut; output id: {outputs.keep(data)}]"
    text = data.decode(errors="replace")
    if len(text) <= most:
        return text
    return f"{clip(text, most)}\n[output id: {outputs.keep(data)} - page or search it with read_output]"
