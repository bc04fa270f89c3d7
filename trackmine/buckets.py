"""The filesystems of S3 and Google Cloud Storage, made to wait out an outage and to name what went wrong."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import fsspec

from trackmine.errors import TrackmineError

# A shard should fetch little more than its span of a video, and a query only its columns. s3fs would take 50 MiB.
READ_AHEAD = 2 << 20
DEFAULT_PATIENCE = 300.0  # seconds; less than a worker may stall for
MAX_PAUSE = 10.0
_BUSY = (408, 429, 500, 502, 503, 504)


class StorageError(TrackmineError):
    """The storage is at fault, and no one file. It is no OSError, so it is never taken for a damaged frame."""


def open_filesystem(protocol: str) -> fsspec.AbstractFileSystem:
    # Other processes write to a run, so a remembered listing would be stale.
    try:
        if protocol in ("s3", "s3a"):
            return _s3()(use_listings_cache=False, default_block_size=READ_AHEAD)
        if protocol in ("gs", "gcs"):
            # Its own kind of cache reads far ahead, in tasks that print complaints when the command ends.
            return _gcs()(use_listings_cache=False, block_size=READ_AHEAD, cache_type="readahead")
    except ImportError:
        extra = "s3" if protocol.startswith("s3") else "gcs"
        raise ImportError(
            f"{protocol}:// needs an extra; in trackmine's folder, run pip install '.[{extra}]'"
        ) from None
    return fsspec.filesystem(protocol, use_listings_cache=False)


@cache
def _s3() -> type:
    from botocore import exceptions
    from s3fs import S3FileSystem

    def may_pass(error: Exception) -> bool:
        status = (getattr(error.__cause__, "response", None) or {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
        lost = (exceptions.ConnectionError, exceptions.HTTPClientError, ConnectionError, TimeoutError)
        return status in _BUSY or (isinstance(error, lost) and not isinstance(error, exceptions.SSLError))

    class PatientS3(S3FileSystem):
        async def _call_s3(self, method: str, *arguments: Any, **named: Any) -> Any:
            where = f"s3://{named.get('Bucket', '')}/{named.get('Key') or named.get('Prefix', '')}"
            try:
                return await _patiently(partial(super()._call_s3, method, *arguments, **named), may_pass, where)
            except PermissionError as error:
                raise PermissionError(f"{where}: access is refused ({error}); check your AWS credentials") from None
            except exceptions.BotoCoreError as error:
                raise StorageError(f"{where}: {error}") from None

    return PatientS3


@cache
def _gcs() -> type:
    os.environ["GCSFS_NO_TELEMETRY"] = "1"  # or it asks a metadata service where it runs, and tells Google
    from gcsfs.core import GCSFileSystem
    from gcsfs.retry import HttpError, is_retriable
    from google.auth.exceptions import GoogleAuthError

    def is_refusal(error: Exception) -> bool:
        return isinstance(error, GoogleAuthError) or (isinstance(error, HttpError) and error.code == 401)

    def may_pass(error: Exception) -> bool:
        return not is_refusal(error) and (is_retriable(error) or isinstance(error, TimeoutError))

    class PatientGcs(GCSFileSystem):
        async def _call(self, *arguments: Any, **named: Any) -> Any:
            try:
                return await _patiently(partial(super()._call, *arguments, **named), may_pass, "Google Cloud Storage")
            except (GoogleAuthError, HttpError) as error:
                if not is_refusal(error):
                    raise
                raise StorageError(f"gs://: {error}; run `gcloud auth application-default login`") from None

    return PatientGcs


async def _patiently(request: Callable[[], Awaitable[Any]], may_pass: Callable[[Exception], bool], where: str) -> Any:
    """Every request that trackmine makes can be repeated: it reads, or it writes or deletes a whole object."""
    started, pause = time.monotonic(), 0.0
    while True:
        try:
            return await request()
        except Exception as error:
            if not may_pass(error):
                raise
            if time.monotonic() - started >= (patience := _patience()):
                raise StorageError(
                    f"{where} has not answered for {patience:g} s ({error}); once it does, the same command carries on"
                ) from None
            if not pause:
                logging.getLogger(__name__).info("%s does not answer; trying for up to %g s", where, patience)
        pause = min(MAX_PAUSE, 2 * pause or 0.5)
        await asyncio.sleep(pause)


def _patience() -> float:
    text = os.environ.get("TRACKMINE_STORAGE_SECONDS")
    try:
        return float(text) if text else DEFAULT_PATIENCE
    except ValueError:
        raise StorageError(f"TRACKMINE_STORAGE_SECONDS is {text!r}; give a number of seconds") from None
