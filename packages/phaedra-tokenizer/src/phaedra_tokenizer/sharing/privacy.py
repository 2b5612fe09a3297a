"""Removes paths and e-mail addresses from text that is going to be shared."""

import re

_CHARACTER = r"""[^\s"'<>|,;()\[\]]"""
# What can only start a path: a drive, a server, a scheme, a home or parent folder, or the root.
_ROOT = (
    r"[A-Za-z]:[\\/]|\\\\|[a-z][a-z0-9+]{0,15}://"
    r"|(?:~\w*|\$\{?\w+\}?|%\w+%|\.\.?)[\\/]|/(?=[\w.~])"
)
_EXTENSION = r"\.[A-Za-z]\w{0,7}"
_PIECES = re.compile(
    # Web addresses and DOIs give credit, and stay.
    r"(?P<link>\b(?:(?:https?|ftp)://|www\.|doi\.org/|10\.\d{4,9}/)[^\s\"'<>]+)"
    r"|(?P<email><?(?<![\w.+-])(?:mailto:)?[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b"
    r"(?![\w.-]{0,255}:/)>?)"
    rf"|(?<![\w)\]/\\.<%@-])(?:(?:[\w.@-]+:)?(?:{_ROOT}){_CHARACTER}+"
    # A folder's name may hold spaces.
    rf"(?:(?: [\w&.()-]+){{1,4}}[\\/]{_CHARACTER}*(?<!:)(?<!:/))*"
    # A relative path is told from a unit such as kg/m2/s by its file's extension.
    rf"|(?:[\w.@=+-]{{1,255}}[\\/]+){{1,64}}[\w.*@=+-]{{0,255}}{_EXTENSION}\b(?![\^/-]))",
)
# A link may carry a password before its host, or a token in its query.
_SECRET = re.compile(r"(?<=://)[^/]*@|\?.*(?:token|key|sig|auth|password).*", re.IGNORECASE)


def file_name(path: str) -> str:
    """Returns the last part of a path, whichever system wrote it."""
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


def public_text(text: str) -> str:
    """Returns the text without e-mail addresses, and with only the file's name of each path."""

    def replacement(found: re.Match[str]) -> str:
        if found["link"]:
            return _SECRET.sub("", found[0])
        name = file_name(found[0])
        return name if not found["email"] and re.search(rf"{_EXTENSION}\.?$", name) else "..."

    return _PIECES.sub(replacement, text)
