"""Documents that the user names with `--context`. Only the user ever chooses an address."""

import io
import mimetypes
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...errors import Stop, bad_usage
from ...receipts.stored import encodable
from ..background import in_background, result_of
from ..named_files import read_limited

DOCUMENT_BYTES = 20 << 20
DOWNLOAD_SECONDS = 30
CONVERTERS = {".html": "Html", ".htm": "Html", ".xhtml": "Html", ".pdf": "Pdf", ".docx": "Docx", ".pptx": "Pptx"}
OFFICE = "application/vnd.openxmlformats-officedocument"
MEDIA_TYPES = {f"{OFFICE}.wordprocessingml.document": ".docx", f"{OFFICE}.presentationml.presentation": ".pptx"}


@dataclass(frozen=True)
class Document:
    name: str
    text: str


def _unusable(name: str, why: str, fix: str) -> Stop:
    return bad_usage(f"The context {name} cannot be used: {why}.", fix)


def load_document(source: str, cancel: threading.Event) -> Document:
    if source.startswith(("http://", "https://")):
        # Without its credentials and query, as the name is stored and sent to the model.
        name = re.sub(r"(?<=://)[^/]*@", "", re.split("[?#]", source)[0], count=1)
        try:
            data, suffix, charset = result_of(in_background(lambda: _download(source, name)), cancel, DOWNLOAD_SECONDS)
        except TimeoutError:
            raise _unusable(name, f"it took over {DOWNLOAD_SECONDS} s", "Save it, and name the file.") from None
    else:
        name, suffix, charset = Path(source).name, Path(source).suffix.lower(), None
        data = read_limited(Path(source), "context", DOCUMENT_BYTES)
    try:
        text = _convert(name, data, suffix, charset) if suffix in CONVERTERS else data.decode(charset or "utf-8-sig")
    except (UnicodeDecodeError, LookupError) as error:
        raise _unusable(name, "it is not UTF-8 text, HTML, PDF, DOCX or PPTX", "Save it as one of those.") from error
    if "\0" in text or not text.strip():
        raise _unusable(name, "it holds no plain text", "Save its text as UTF-8.")
    return Document(str(encodable(name)), str(encodable(text)))


def _download(url: str, name: str) -> tuple[bytes, str, str | None]:
    import httpx2

    data, deadline = bytearray(), time.monotonic() + DOWNLOAD_SECONDS + 1
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=DOWNLOAD_SECONDS) as response:
            if not response.is_success:
                raise _unusable(name, f"the server answered HTTP {response.status_code}", "Check the address.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > DOCUMENT_BYTES or time.monotonic() > deadline:
                    raise _unusable(name, f"it is over the limit of {DOCUMENT_BYTES >> 20} MiB", "Name a part of it.")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise _unusable(name, f"the download failed ({error})", "Check the address.") from error
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    suffix = MEDIA_TYPES.get(media_type) or mimetypes.guess_extension(media_type) or ".bin"
    return bytes(data), PurePosixPath(name).suffix.lower() if suffix == ".bin" else suffix, response.charset_encoding


def _main_content(page: bytes, charset: str | None) -> bytes:
    """A page without its navigation, which would cost tokens in every conversation."""
    from bs4 import BeautifulSoup

    soup = BeautifulSoup(page, "lxml", from_encoding=charset)
    marked = soup.select("main, [role=main]") or soup.select("article")
    content = marked[0] if len(marked) == 1 else soup
    around = "nav, [role=navigation], [role=search]"
    for part in content.select(
        around if len(marked) == 1 else f"{around}, body > header, body > footer, [role=banner]"
    ):
        part.decompose()
    return content.encode()


def _convert(name: str, data: bytes, suffix: str, charset: str | None) -> str:
    try:
        from markitdown import StreamInfo, converters
    except ImportError as error:
        fix = 'Install Tabilet with its converter: `pip install ".[documents]"` in its checkout.'
        raise _unusable(name, f"{suffix} files need the `documents` extra", fix) from error
    try:
        if CONVERTERS[suffix] == "Html":
            data, charset = _main_content(data, charset), "utf-8"
        converter = getattr(converters, f"{CONVERTERS[suffix]}Converter")()
        return str(converter.convert(io.BytesIO(data), StreamInfo(extension=suffix, charset=charset)).markdown)
    except Exception as error:  # each format's parser has errors of its own
        why = f"it is not a readable {suffix} file ({error})"
        raise _unusable(name, why, "Export it again, or as text.") from error
