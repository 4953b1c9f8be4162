"""Fetching one pinned file, with retries, resuming and a mirror."""

import hashlib
import logging
import time
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from tqdm import tqdm

from spanqa.errors import UserError, require

log = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (1, 2, 4)
TIMEOUT_SECONDS = 30


class Download(NamedTuple):
    url: str
    megabytes: int
    sha256: str
    mirror: "Download | None" = None
    member: str = ""  # If set, sha256 is of this file in the zip.


def fetch(download: Download, directory: Path) -> Path:
    """Return a checked copy in `directory`, downloading it unless one is there."""
    # Two different files are both called dev-v2.0.json.
    path = directory / f"{download.sha256[:8]}-{download.url.rpartition('/')[2]}"
    sources = list(filter(None, [download, download.mirror]))
    if any(_has_checksum(path, source) for source in sources):
        return path
    directory.mkdir(parents=True, exist_ok=True)
    causes = []
    with FileLock(directory / ".lock"):
        for source in sources:
            try:
                if not _has_checksum(path, source):  # Another process may have held the lock.
                    _download(source, directory / f"{source.sha256[:8]}.partial").replace(path)
                return path
            except UserError as error:
                causes.append(str(error))
    raise UserError(f"{' '.join(causes)} Try again, or download it yourself and save it as {path}.")


def _has_checksum(path: Path, download: Download) -> bool:
    try:
        source = zipfile.Path(path, download.member) if download.member else path
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error):
        return False
    return digest.hexdigest() == download.sha256


def _download(download: Download, partial: Path) -> Path:
    """An attempt that extends the file further than any before does not count as a failure."""
    import requests

    failure_count = largest_size = 0
    while True:
        try:
            _append_rest(download, partial)
            break
        except requests.RequestException as error:
            size = partial.stat().st_size if partial.exists() else 0
            failure_count = 0 if size > largest_size else failure_count + 1
            largest_size = max(largest_size, size)
            status = getattr(error.response, "status_code", None)
            is_final = status and status < 500 and status != 429
            require(
                not is_final and failure_count < len(RETRY_DELAYS_SECONDS),
                f"Could not download {download.url} ({status or type(error).__name__}).",
            )
            time.sleep(RETRY_DELAYS_SECONDS[failure_count])
    if not _has_checksum(partial, download):
        partial.unlink()
        raise UserError(f"{download.url} does not match its checksum.")
    return partial


def _append_rest(download: Download, partial: Path) -> None:
    import requests

    offset = partial.stat().st_size if partial.exists() else 0
    # A range counts encoded bytes, so the transfer must not be compressed.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(download.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if offset and reply.status_code == requests.codes.range_not_satisfiable:
            return  # The file is whole already.
        reply.raise_for_status()
        offset *= reply.status_code == requests.codes.partial_content
        log.info(f"Downloading {download.url} (about {download.megabytes:,} MB)")
        total = offset + int(reply.headers.get("Content-Length", 0))
        bar = tqdm(total=total, initial=offset, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if offset else "wb") as file:
            for chunk in reply.iter_content(2**16):
                bar.update(file.write(chunk))
