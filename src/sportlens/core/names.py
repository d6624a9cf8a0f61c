"""Turns a user's text into a safe name for a file or a folder."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

MAX_LETTERS = 100
MAX_BYTES = 200  # File systems allow 255, and callers add a time or an extension.
# What systems and network drives keep for themselves: thumbnails, recycle bins and snapshots.
SYSTEM_NAME = re.compile(
    r"\..*|~\$.*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|lost\+found|found\.\d{3}"
    r"|system volume information|dfsrprivate|backups\.backupdb|temporary items"
    r"|the(volumesettings|findbycontent)folder|network trash folder|trashbox|recycle[rd]"
    r"|[@#$]recycle([ ._-]?bin)?|(network )?recycle[ ._-]?bin( \d+)?"
    r"|[@#~](recently-)?snapshots?|@gmt-[\d.-]+"
    r"|@(eadir|tmp|sharebin|sharesnap|transcode|thumbnail|__thumb|syno\w+)",
    re.IGNORECASE | re.DOTALL,
)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.I)
_FORBIDDEN = re.compile(r'[/\\:*?"<>|]|^[. ]|[. ]$')


def safe_name(label: str) -> str:
    """Return a name for `label` that is valid on Linux, macOS and Windows.

    An ordinary label is returned as it is. Any other gets a suffix made from the whole label, so
    that two labels never share a name: `safe_name("a/b")` is `a_b-c14cddc0`, and not `a_b`.
    """
    name = "".join("_" if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in label)
    name = _FORBIDDEN.sub("_", name)
    if _WINDOWS_DEVICE.match(name) or SYSTEM_NAME.fullmatch(name):
        name = f"_{name}"
    if name and name == label and len(name) <= MAX_LETTERS and _size(name) <= MAX_BYTES:
        return name
    return _with_suffix(name, label)


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Return the `safe_name` of each label, for folders that will lie side by side.

    macOS and Windows take `Serve` and `serve` for one name, so one of them gets a suffix.
    """
    names, taken = {}, set()
    for label in sorted(set(labels), reverse=True):
        name = safe_name(label)
        while folded(name) in taken:
            name = _with_suffix(name, name + label)
        names[label] = name
        taken.add(folded(name))
    return names


def folded(name: str) -> str:
    """Return a form that is equal for all names that some file system takes for the same one."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def with_extension(stem: str, extension: str) -> str:
    """Join a file's stem to another extension, and shorten it only if the whole is too long."""
    is_short = len((stem + extension).encode(errors="replace")) <= 255
    return (stem if is_short else safe_name(stem)) + extension


def _with_suffix(name: str, label: str) -> str:
    suffix = "-" + hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:8]
    name = name[: MAX_LETTERS - len(suffix)]
    while _size(name + suffix) > MAX_BYTES:
        name = name[:-1]
    return (name or "_") + suffix


def _size(name: str) -> int:
    """Count the bytes of a name, also as macOS stores it, with accents apart from letters."""
    return max(len(name.encode()), len(unicodedata.normalize("NFD", name).encode()))
