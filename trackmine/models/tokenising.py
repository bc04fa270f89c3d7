"""Text to token ids. It imports little, since it runs in a process of its own."""

from functools import cache
from pathlib import Path

from tokenizers import Tokenizer


def tokenise(file: Path, padding: str, length: int, texts: list[str]) -> list[list[int]]:
    """Give each text's ids, padded to at least `length`. Raises `ValueError` if the file holds no tokenizer."""
    tokenizer = _load(file)
    tokenizer.no_truncation()
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(padding), pad_token=padding, length=length)
    return [tokenizer.encode(text).ids for text in texts]


@cache
def _load(file: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(file))
    except Exception as error:  # the library raises no narrower kind
        raise ValueError(str(error)) from None
