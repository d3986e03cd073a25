import pytest

from foveate.hints import class_hint

NAMES = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light", "bird"),
    *("cat", "dog", "horse", "bear", "skis", "wine glass", "knife", "apple", "carrot", "hot dog", "couch", "mouse"),
    *("dining table", "cell phone", "book", "clock", "oven", "Hard-Hat", "strawberry", "shelf", "ящик", "?"),
)
MEANT = {
    "person": ["people", "People", "persons", "pedestrians", "humans", "men", "women", "children", "persn", "pesron"],
    "car": ["cars", "CAR", " car", "vehicles", "cra"],
    "bus": ["buses"],
    "truck": ["lorries", "truk"],
    "bicycle": ["bikes", "bicicle"],
    "motorcycle": ["motorbike", "motor cycle"],
    "airplane": ["aeroplane", "planes"],
    "traffic light": ["traffic_lights", "trafficlight", "light"],
    "dog": ["dogs", "puppies"],
    "hot dog": ["hotdogs"],
    "skis": ["ski"],
    "wine glass": ["wine glasses"],
    "knife": ["knives"],
    "mouse": ["mice"],
    "couch": ["sofa", "couches"],
    "dining table": ["tables"],
    "cell phone": ["phone", "mobile phones"],
    "Hard-Hat": ["hardhat", "helmets"],
    "strawberry": ["strawberries"],
    "shelf": ["shelves"],
    "ящик": ["Ящик"],
}


@pytest.mark.parametrize(("word", "name"), [(word, name) for name, words in MEANT.items() for word in words])
def test_the_class_that_was_meant_is_suggested(word, name):
    assert class_hint(word, NAMES) == f"Did you mean {name!r}?"


@pytest.mark.parametrize(
    "word", ["house", "goat", "beer", "trunk", "carpet", "lock", "box", "rain", "99", "s", "", "!"]
)
def test_another_word_gets_no_guess(word):
    assert class_hint(word, NAMES) == "`foveate info MODEL` lists the names."


def test_people_are_not_apples_where_the_model_knows_no_person():
    assert "Did you mean" not in class_hint("people", ["apple", "pear", "pole"])
    assert class_hint("person", ["apple", "people"]) == "Did you mean 'people'?"
