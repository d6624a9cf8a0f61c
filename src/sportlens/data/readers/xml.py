"""Reading XML that came from elsewhere."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from sportlens.errors import DataError

MAX_XML_BYTES = 256 * 2**20


def read_xml(path: Path) -> Element:
    try:
        if path.stat().st_size > MAX_XML_BYTES:
            raise DataError(f"{path}: larger than the limit of {MAX_XML_BYTES // 2**20} MB for XML")
        root: Element = ElementTree.fromstring(path.read_bytes())
    except DefusedXmlException as error:
        raise DataError(f"{path}: it declares XML entities, which are not expanded") from error
    except (OSError, ParseError, LookupError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: not XML that can be read: {cause}") from error
    return root
