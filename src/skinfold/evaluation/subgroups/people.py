"""Recognising people's names in a column, so that a report does not show them."""

import re

import pandas as pd

from skinfold.datasets.labels.diagnoses import nature_of

_PEOPLE = re.compile(
    r"(first|last|full|given|family|sur|fore|maiden|middle|nach|vor)? ?name|initials|patient|subject|participant|person"
    r"|doctor|dr|gp|physician|clinician|dermatologist|pathologist|surgeon|nurse|consultant|provider|practitioner"
    r"|attending|resident|referrer|reader|rater|reviewer|annotator|assessor|examiner|observer|photographer|operator"
    r"|author|user|username|staff|parent|guardian|contact|email|arzt|nom|prenom|nombre|apellidos?|\w+ by"
)
_THINGS = re.compile(
    r"site|hospital|clinic|cent(re|er)|institution|practice|department|ward|source|dataset|country|city|region|location"
    r"|locali[sz]ation|anatom\w*|body|device|camera|scanner|model|type|tone|sex|gender|race|ethnicity|age|split|label"
    r"|class|diagnosis|dx|fitzpatrick|quality|confidence|attribution|license|licence"
)
_PLACES = re.compile(
    r"\b(hospital|clinic|clinica|klinik|klinikum|hopital|ospedale|infirmary|cent(re|er)|institute|university|college"
    r"|practice|surgery|health|medical|department|trust|general|site|city|north|south|east|west|new|united"
    r"|upper|lower|left|right|type|skin|not|other|unknown)\b",
    re.IGNORECASE,
)
_TITLED = re.compile(r"\b(mrs?|miss|dr|prof|frau|herr|mme|sra)\b\.? ?[^\W\d]|\bms\b\.? [^\W\d]|\S@\S", re.IGNORECASE)
_WORD = r"[^\W\d_][\w'’-]*\.?"


def is_named_person(value: str) -> bool:
    """By a title, as in "Dr Rao", or by an email address."""
    return bool(_TITLED.search(value)) and not _PLACES.search(value)


def holds_people(column: pd.Series) -> bool:
    """By its heading or, where that says nothing either way, by values that are mostly written as full names are."""
    heading = " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)).lower()))
    if any(map(_THINGS.fullmatch, heading.split())):
        return False
    values = pd.Series(column[column.ne("")].unique(), dtype=str)
    if any(map(_PEOPLE.fullmatch, [heading, heading.replace(" ", ""), *heading.split()])):
        return True
    return bool(len(values) and values.map(_is_like_a_name).mean() >= 0.5)


def _is_like_a_name(value: str) -> bool:
    words = value.split()
    is_capitalised = bool(words) and words[0][0].isupper() and words[-1][0].isupper()
    is_shaped = re.fullmatch(rf"{_WORD},?( {_WORD}){{1,3}}", value) and is_capitalised
    return is_named_person(value) or bool(is_shaped and not _PLACES.search(value) and not nature_of(value))
