"""Reads XML from untrusted files, without expanding entities."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from sportlens.core.errors import DataError
from sportlens.core.text_files import read_text

MAX_XML_BYTES = 256 * 2**20
# XML states its own encoding, unless that is a form of Unicode.
DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)


def read_xml(path: Path) -> Element:
    try:
        if path.stat().st_size > MAX_XML_BYTES:
            raise DataError(f"{path}: larger than the limit of {MAX_XML_BYTES // 2**20} MB for XML")
        declared = DECLARED.match(content := path.read_bytes())
        text = content.decode(declared[1].decode()) if declared else read_text(path)
        root: Element = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException as error:
        raise DataError(f"{path}: it declares XML entities, which are not expanded") from error
    except (OSError, ParseError, LookupError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: not XML that can be read: {cause}") from error
    return root
