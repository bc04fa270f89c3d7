"""The filesystems of S3 and Google Cloud Storage, made to wait out an outage and to name what went wrong."""

import asyncio
import logging
import os
import time
from functools import cache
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
    """Give a filesystem that remembers no listing, since other processes write to a run."""
    try:
        if protocol in ("s3", "s3a"):
            return _s3()
        if protocol in ("gs", "gcs"):
            # Its own kind of cache reads far ahead, in tasks that print complaints when the command ends.
            return _gcs()(use_listings_cache=False, block_size=READ_AHEAD, cache_type="readahead")
    except ImportError:
        extra = "s3" if protocol.startswith("s3") else "gcs"
        raise ImportError(
            f"{protocol}:// needs an extra; in trackmine's folder, run pip install '.[{extra}]'"
        ) from None
    return fsspec.filesystem(protocol, use_listings_cache=False)


def _s3() -> fsspec.AbstractFileSystem:
    """botocore repeats a request for as long as `_s3_pause` tells it to, and s3fs a body that breaks off."""
    from botocore.exceptions import BotoCoreError
    from s3fs import S3FileSystem

    filesystem = S3FileSystem(
        use_listings_cache=False,
        default_block_size=READ_AHEAD,
        max_concurrency=1,  # its concurrent downloads are the ones that it does not repeat
        config_kwargs={"retries": {"total_max_attempts": 1}},
    )
    try:
        events = filesystem.s3.meta.events
    except BotoCoreError as error:
        raise StorageError(f"s3://: {error}") from None
    events.register("needs-retry.s3", _s3_pause, unique_id="trackmine-pause")
    events.register("after-call-error.s3", _s3_fault, unique_id="trackmine-fault")
    events.register("provide-client-params.s3", _s3_request, unique_id="trackmine-request")
    return filesystem


def _s3_request(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    from botocore.exceptions import ParamValidationError
    from botocore.handlers import validate_bucket_name

    where = f"s3://{params.get('Bucket', '')}/{params.get('Key') or params.get('Prefix', '')}"
    context["trackmine"] = _Outage(where)
    try:
        validate_bucket_name(params)
    except ParamValidationError:
        raise StorageError(f"{where}: a bucket's name has only letters, digits, dots and dashes") from None


def _s3_pause(response: Any, caught_exception: Exception | None, request_dict: dict[str, Any], **_: Any) -> Any:
    """Give the seconds after which a request is to be repeated, or None."""
    from botocore.exceptions import ConnectionError, HTTPClientError, SSLError

    outage, status = request_dict["context"]["trackmine"], response and response[0].status_code
    if status == 403:
        why = response[1].get("Error", {}).get("Message")
        raise PermissionError(f"{outage.where}: access is refused ({why}); check your AWS credentials")
    is_lost = isinstance(caught_exception, ConnectionError | HTTPClientError | TimeoutError)
    if status in _BUSY or (is_lost and not isinstance(caught_exception, SSLError)):
        return outage.pause(caught_exception or f"status {status}")
    return None


def _s3_fault(exception: Exception, context: dict[str, Any], **_: Any) -> None:
    from botocore.exceptions import BotoCoreError

    if isinstance(exception, BotoCoreError):  # such as missing credentials
        raise StorageError(f"{context['trackmine'].where}: {exception}") from None


@cache
def _gcs() -> type:
    """gcsfs gives up after half a minute, and has no setting or hook for that."""
    os.environ["GCSFS_NO_TELEMETRY"] = "1"  # or it asks a metadata service where it runs, and tells Google
    from gcsfs.core import GCSFileSystem
    from gcsfs.retry import HttpError, is_retriable
    from google.auth.exceptions import GoogleAuthError

    class PatientGcs(GCSFileSystem):
        async def _call(self, *arguments: Any, **named: Any) -> Any:
            outage = _Outage("Google Cloud Storage")
            while True:
                try:
                    return await super()._call(*arguments, **named)
                except Exception as error:
                    if isinstance(error, GoogleAuthError) or (isinstance(error, HttpError) and error.code == 401):
                        raise StorageError(f"gs://: {error}; run `gcloud auth application-default login`") from None
                    if not (is_retriable(error) or isinstance(error, TimeoutError)):
                        raise
                    await asyncio.sleep(outage.pause(error))

    return PatientGcs


class _Outage:
    """The wait of one request. Any of trackmine's can be repeated: it reads, or writes or deletes a whole object."""

    def __init__(self, where: str) -> None:
        self.where, self._started, self._pause = where, time.monotonic(), 0.0

    def pause(self, cause: object) -> float:
        """Give the seconds until the next attempt, or raise once the time is up."""
        if time.monotonic() - self._started >= (patience := _patience()):
            raise StorageError(
                f"{self.where} has not answered for {patience:g} s ({cause}); once it does, the same command carries on"
            ) from None
        if not self._pause:
            logging.getLogger(__name__).info("%s does not answer; trying for up to %g s", self.where, patience)
        self._pause = min(MAX_PAUSE, 2 * self._pause or 0.5)
        return self._pause


def _patience() -> float:
    text = os.environ.get("TRACKMINE_STORAGE_SECONDS")
    try:
        return float(text) if text else DEFAULT_PATIENCE
    except ValueError:
        raise StorageError(f"TRACKMINE_STORAGE_SECONDS is {text!r}; give a number of seconds") from None
