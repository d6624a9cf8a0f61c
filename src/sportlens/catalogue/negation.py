"""Finds the part of a query that says what must not be seen.

SigLIP 2 takes "without a helmet" to be about helmets, so such a part would find just what the user
does not want. Its features do not show that a negation is there, and so the words are listed.
"""

import re

# These rule out what follows them. Words that are common in another sense are not here, such as
# Portuguese "no" (in the), nor is one with a hyphen, such as "no-look".
_BEFORE = (
    # English
    r"(?:but |and )?(?:except(?:ing)?|exclud(?:e|es|ed|ing)|without|w/o|not|never|neither|minus)",
    r"\w+n['\u2019]t|cannot|(?:other|rather) than|(?:apart|aside) from|instead of|besides",
    r"(?:with|and|but|has|have|is|are|shows?|showing) no|^no|(?<=[,;(] )no|(?<=[,;(])no",
    r"(?<=\banything )but|(?<=\beverything )but|(?<=\ball )but|(?<=\bsport )but|(?<=\bsports )but",
    # German, Dutch and the Nordic languages
    "außer|ausser|ausgenommen|ohne|nicht|kein(?:e[mnrs]?)?|behalve|zonder|niet|geen",
    "utom|utan|inte|unntatt|undtagen|uten|uden|ikke|paitsi|ilman",
    # The Romance languages
    r"sauf|excepté|hormis|sans|(?:mais|et) pas|pas de(?! deux)",
    r"excepto|menos|sin(?! bin)|(?:pero|que|y) no",
    "exceto|sem|não|tranne|eccetto|senza|fără",
    # The Slavic languages, Greek, Arabic and Indonesian
    "кроме|крім|без|не|oprócz|kromě|okrem|osim|bez|εκτός|χωρίς|باستثناء|ما عدا|بدون|kecuali|tanpa",
)
# In Turkish, Hindi, Japanese and Korean, the negation follows what it rules out.
_AFTER = r"\b(?:hariç|olmadan)\b|के अलावा|को छोड़कर|के बिना|以外の?|を除[くい]て?|제외\w*|없[는이]"
_CHINESE = "除了|没有|沒有|不是|不要|不包括"
_NEGATED = re.compile(
    rf"(?<![\w-])(?:(?:{'|'.join(_BEFORE)})(?![\w-]|\. ?\d)|non[- ]).*"
    rf"|(?<!\S)-[^\W\d]\S*|(?:{_CHINESE}).*|^.*(?:{_AFTER})"
)


def split_negation(text: str) -> tuple[str, list[str]]:
    """Give what a text in lower case asks for, and the parts of it that rule something out."""
    if not (negated := _NEGATED.findall(text)):
        return text, []
    return " ".join(_NEGATED.sub("", text).split()).strip(" ,;:(-"), negated
