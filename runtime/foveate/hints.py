"""What to suggest for a class name that a model doesn't have."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_SYNONYMS = (
    {"person", "human", "pedestrian", "man", "woman", "child", "kid", "adult", "worker", "customer", "visitor"},
    {"car", "automobile", "auto", "vehicle", "sedan", "suv", "taxi"},
    {"truck", "lorry", "pickup", "van"},
    {"bus", "coach"},
    {"bicycle", "bike", "cycle", "cyclist"},
    {"motorcycle", "motorbike", "moped", "scooter"},
    {"airplane", "aeroplane", "plane", "aircraft"},
    {"boat", "ship", "vessel"},
    {"dog", "puppy"},
    {"cat", "kitten"},
    {"cow", "cattle"},
    {"couch", "sofa"},
    {"tv", "television", "tvmonitor", "monitor"},
    {"cellphone", "phone", "mobile", "mobilephone", "smartphone"},
    {"refrigerator", "fridge"},
    {"backpack", "rucksack"},
    {"handbag", "bag", "purse"},
    {"suitcase", "luggage", "baggage"},
    {"cup", "mug"},
    {"donut", "doughnut"},
    {"hairdrier", "hairdryer"},
    {"helmet", "hardhat"},
    {"licenseplate", "licenceplate", "numberplate"},
)
_PLURAL_ENDINGS = {
    "s": "",
    "es": "",
    "ies": "y",
    "ives": "ife",
    "ves": "f",
    "men": "man",
    "people": "person",
    "peoples": "person",
    "children": "child",
    "mice": "mouse",
    "geese": "goose",
    "feet": "foot",
    "teeth": "tooth",
}
# One wrong letter in five scores 0.8, and is more often another word than a slip: house and horse.
_LEAST_LIKENESS = 0.82


def class_hint(word: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests the name which `word` may stand for, or else says how to list the names."""
    name = meant_class(word, names)
    return "`foveate info MODEL` lists the names." if name is None else f"Did you mean {name!r}?"


def meant_class(word: str, names: Iterable[str]) -> str | None:
    """Return the name of which `word` is another spelling, a plural, a synonym, the last word or a slip of the hand."""
    by_spelling = {"".join(_words(name)): name for name in names if _words(name)}
    spelling = "".join(_words(word))
    forms = _singulars(spelling)
    synonyms = set().union(*(group for group in _SYNONYMS if group & forms))
    for wanted in (forms, synonyms, _swaps(spelling)):
        for known, name in by_spelling.items():
            if wanted & _singulars(known):
                return name
    for name in by_spelling.values():
        if _words(name)[-1] in forms:
            return name
    same_initial = [known for known in by_spelling if known[0] == spelling[:1]]
    close = get_close_matches(spelling, same_initial, n=1, cutoff=_LEAST_LIKENESS)
    return by_spelling[close[0]] if close else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _singulars(word: str) -> set[str]:
    """Return the word, and each word of which it could be the plural."""
    endings = (ending for ending in _PLURAL_ENDINGS if word.endswith(ending))
    return {word, *(word.removesuffix(ending) + _PLURAL_ENDINGS[ending] for ending in endings)} - {""}


def _swaps(word: str) -> set[str]:
    """Return the word with each two neighbouring letters swapped. The first stays: "act" is no slip for "cat"."""
    return {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1)}
