"""Cuts an error short. It may quote a whole response, and the audit trail keeps it for good."""

import re

_LONGEST = 1_000_000
# Masking finds only whole values, so the cut does not leave the start of a word behind.
_LAST_WORD = re.compile(r"\S*\Z")
_LONGEST_WORD = 1_000


def shortened(error: str) -> str:
    if len(error) <= _LONGEST:
        return error
    note = f"… ({len(error):,} characters in all)"
    end = _LONGEST - len(note)
    sure = end - _LONGEST_WORD
    return error[:sure] + _LAST_WORD.sub("", error[sure:end]) + note
