"""Exact edits to a file's bytes that keep its line ends and byte-order mark."""

import codecs
import difflib
import re

from ..errors import Refusal
from .text import is_binary, is_utf8, line_end


def _with_line_ends_of(sample: bytes, text: str) -> bytes:
    end = line_end(sample.decode("latin-1"))
    return (text if end == "\n" else re.sub(r"\r?\n", end, text)).encode()


def _not_utf8(path: str) -> Refusal:
    return Refusal(
        f"{path} is not UTF-8, so that would damage its other characters. Nothing was written. Use edit_file with "
        "`old` and `new` in plain ASCII, or run a command that writes the file's own encoding, such as iconv.",
        "edit",
        "tried to write UTF-8 into a file of another encoding",
    )


def rewritten(existing: bytes, content: str, path: str) -> bytes:
    """New content in the manner of the file that it replaces."""
    if not is_utf8(existing):
        raise _not_utf8(path)
    if existing.startswith(codecs.BOM_UTF8) and not content.startswith("\ufeff"):
        content = f"\ufeff{content}"
    return _with_line_ends_of(existing, content)


def edited(data: bytes, old: str, new: str, path: str) -> bytes:
    if not old:
        raise Refusal("`old` is empty. Give the text to replace, or write the whole file.")
    if not is_utf8(data) and (is_binary(data) or not (old + new).isascii()):
        raise _not_utf8(path)
    pattern = rb"(?:\r\n|(?<!\r)\n|\r(?!\n))".join(map(re.escape, re.split(rb"\r?\n", old.encode())))
    finder = re.compile(pattern)
    if not (first := finder.search(data)):
        text = f"`old` is not in {path}. {_nearest(data, old)}"
        raise Refusal(text, "edit", "gave edit_file text that is not in the file")
    if finder.search(data, first.start() + 1):
        starts = [match.start() for match, _ in zip(re.finditer(b"(?=%b)" % pattern, data), range(20), strict=False)]
        lines = ", ".join(str(data.count(b"\n", 0, start) + 1) for start in starts)
        text = f"`old` occurs more than once in {path}, at lines {lines}. Add neighbouring lines to make it unique."
        raise Refusal(text, "edit", "gave edit_file text that occurs more than once")
    near = first[0] if re.search(rb"[\r\n]", first[0]) else data
    return data[: first.start()] + _with_line_ends_of(near, new) + data[first.end() :]


def _nearest(data: bytes, old: str) -> str:
    lines, wanted = data.decode(errors="replace").split("\n"), old.strip("\r\n").split("\n")
    offset, anchor = max(enumerate(line.strip()[:200] for line in wanted[:20]), key=lambda entry: len(entry[1]))
    # Shared words pick a few candidates cheaply; only those get the slow, exact comparison.
    words = set(re.findall(r"\w+", anchor))
    likely = sorted(range(len(lines)), key=lambda n: -len(words.intersection(re.findall(r"\w+", lines[n][:400]))))[:30]

    def likeness(number: int) -> float:
        window = " ".join(line.strip() for line in lines[max(0, number - offset) :][: len(wanted)])
        return difflib.SequenceMatcher(None, window[:600], " ".join(map(str.strip, wanted))[:600], False).ratio()

    best = max(likely, key=likeness)
    if likeness(best) < 0.3 and not words.intersection(re.findall(r"\w+", lines[best])):
        return "Nothing in it is close. Read the file again."
    start = max(0, best - offset - 1)
    shown = enumerate(lines[start : start + min(len(wanted), 30) + 2], start + 1)
    return "The nearest text is:\n" + "\n".join(f"{number}\t{line.rstrip()[:400]}" for number, line in shown)
