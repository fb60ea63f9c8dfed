"""All reading from and writing to the user. Every text passes through `visible` on its way out."""

import contextlib
import json
import os
import select
import shutil
import sys
import termios
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TextIO

from ...errors import bad_usage
from ..text import visible

if TYPE_CHECKING:
    from rich.live import Live

PASTE_SECONDS = 0.05
STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
DIFF_STYLES = (("diff ", "bold"), ("index ", "dim"), ("+", "green"), ("-", "red"), ("@@", "cyan"))


def diff_style(line: str) -> str:
    return next((style for start, style in DIFF_STYLES if line.startswith(start)), "")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@contextlib.contextmanager
def _even_if_closed(stream: TextIO) -> Iterator[None]:
    """A closed terminal or pipe must not stop the work, nor change the exit code when Python flushes it."""
    try:
        yield
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Screen:
    """Results go to stdout and progress to stderr. In JSON mode, stdout holds JSON alone."""

    def __init__(self, *, as_json: bool = False) -> None:
        self.as_json = as_json
        self.interactive = sys.stdin.isatty()
        # Entered while input is awaited, so that a signal can end the wait.
        self.while_reading: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._live: Live | None = None

    def _write(self, stream: TextIO, text: str, style: str, *, wrap: bool) -> None:
        lines = visible(text).split("\n")
        if _is_terminal(stream):
            if wrap:
                lines = [part for line in lines for part in _wrapped(line)]
            if style in STYLES and not os.environ.get("NO_COLOR"):
                lines = [f"\x1b[{STYLES[style]}m{line}\x1b[0m" for line in lines]
        with _even_if_closed(stream):
            if self._live and stream is sys.stderr:
                from rich.text import Text

                self._live.console.print(Text.from_ansi("\n".join(lines)), soft_wrap=True)
            else:
                self.end_live()
                stream.write("\n".join(lines) + "\n")
                stream.flush()

    def show(self, text: str = "", style: str = "", *, wrap: bool = True) -> None:
        self._write(sys.stderr if self.as_json else sys.stdout, text, style, wrap=wrap)

    def note(self, text: str, style: str = "", *, wrap: bool = True) -> None:
        self._write(sys.stderr, text, style, wrap=wrap)

    def heading(self, text: str) -> None:
        self.show()
        self.show(text, "bold")

    def diff(self, diff: str) -> None:
        for line in diff.removesuffix("\n").split("\n"):
            self.show(line.removesuffix("\r"), diff_style(line), wrap=False)

    def emit(self, value: object) -> None:
        with _even_if_closed(sys.stdout):
            print(json.dumps(value), flush=True)

    def done(self, result: Mapping[str, object], text: str, next_command: str) -> None:
        """The end of a command that succeeded."""
        self.show(text)
        self.show(f"Next: {next_command}", "bold", wrap=False)
        if self.as_json:
            self.emit({**result, "next": next_command})

    def stopped(self, cause: str, fix: str, command: str = "") -> None:
        self.end_live()
        self.note(cause, "yellow" if command else "red")
        if fix:
            self.note(fix)
        if command:
            self.note(f"Next: {command}", "bold", wrap=False)

    def live(self, status: Callable[[], str]) -> None:
        """Keep a status below the progress lines, on a terminal."""
        if self._live or not _is_terminal(sys.stderr):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        self._live = Live(
            console=Console(stderr=True),
            get_renderable=lambda: Text(visible(status()), "cyan", no_wrap=True, overflow="ellipsis"),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def end_live(self) -> None:
        live, self._live = self._live, None
        if live:
            with _even_if_closed(sys.stderr):
                live.stop()

    def drop_typed_ahead(self) -> None:
        """What was typed before a question appeared is no answer to it."""
        if self.interactive:
            with contextlib.suppress(termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def read(self, prompt: str) -> str | None:
        """One line, or on a terminal all the lines of one paste. None at the end of input."""
        text = self._line(prompt)
        while text is not None and self.interactive and select.select([sys.stdin], [], [], PASTE_SECONDS)[0]:
            if (more := self._line("")) is None:
                break
            text += f"\n{more}"
        return text

    def _line(self, prompt: str) -> str | None:
        self.end_live()
        with self.while_reading():
            try:
                return self._read_line(prompt)
            except OSError:  # the terminal has gone
                return None

    def _read_line(self, prompt: str) -> str | None:
        if self.interactive and sys.stdout.isatty() and not self.as_json:
            import readline  # noqa: F401 - importing it gives `input` line editing

            try:
                return input(prompt)
            except EOFError:
                print()
                return None
            except KeyboardInterrupt:
                print()
                raise
        with _even_if_closed(sys.stderr):
            print(prompt, end="" if self.interactive else "\n", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        return line.removesuffix("\n").removesuffix("\r") if line else None

    def ask(self, prompt: str, fix: str = "") -> str:
        return _answered(self.read(prompt), fix)

    def choose(self, prompt: str, words: Sequence[str], fix: str = "") -> str:
        """Exactly one of these words."""
        self.end_live()
        self.drop_typed_ahead()
        while (line := _answered(self._line(prompt), fix)) not in words:
            self.note(f"Type exactly one of: {', '.join(words)}.")
        return line

    def confirmed(self) -> bool:
        fix = "Nothing was changed. Pass `--yes` to go on without a terminal."
        if self.choose("Type confirm or cancel: ", ("confirm", "cancel"), fix) == "cancel":
            self.show("Cancelled. Nothing was changed.")
            return False
        return True


def _answered(text: str | None, fix: str) -> str:
    if text is None:
        fix = fix or "Nothing was changed. To work unattended, use `tabilet plan`, then `tabilet run --approve DIGEST`."
        raise bad_usage("The input ended before an answer.", fix)
    return text


def _wrapped(line: str) -> list[str]:
    indent = " " * (len(line) - len(line.lstrip(" ")))
    width = min(100, shutil.get_terminal_size().columns)
    hanging = f"{indent}  " if indent else ""
    return textwrap.wrap(line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False) or [""]
