"""The one way from a label as it was written to a class, for every command."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from skinfold.datasets.labels import ambiguity
from skinfold.datasets.labels.classes import OTHER, Positive, find_class, natural_order
from skinfold.datasets.labels.diagnoses import class_for, is_no_label, name_key, nature_of, same_class, usual_name
from skinfold.datasets.spelling import merge_spellings, spelling_key, whole_number
from skinfold.errors import InputError, counted, quoted

LabelMap = Callable[[set[str]], Mapping[str, str]]  # given the data's labels; "" leaves one out

LEFT_OUT = " (left out)"  # after a label that the user has mapped to no class

_LETTERS = {"y": "1", "t": "1", "n": "0", "f": "0"}


@dataclass(frozen=True)
class Labels:
    """`given` has the commonest spelling of each text, or "" if it is no label; `counts` is by that spelling.

    `names` has each given label's name after the label map. The user has `settled` those that it lists.
    """

    given: dict[str, str]
    counts: Counter[str]
    names: dict[str, str]
    settled: set[str]
    notes: list[str]

    @property
    def distinct(self) -> set[str]:
        return set(self.names.values()) - {""}

    def mapped(self, label_map: Mapping[str, str]) -> "Labels":
        """After another label map, which may list labels that are not here."""
        keys = {given: key for given, name in self.names.items() if name and (key := same_class(name, label_map))}
        names = self.names | {given: label_map[key] for given, key in keys.items()}
        return replace(self, names=names, settled=self.settled | set(keys))


def read_labels(texts: Iterable[str], label_map: LabelMap = lambda labels: {}) -> Labels:
    counts = Counter(filter(None, texts))
    plain = {text: whole_number(text) for text in counts}
    keys = {name_key(text) for text in counts if not is_no_label(text)}
    if len(keys) > 2 and keys <= {"0", "1", *_LETTERS}:
        plain = {text: _LETTERS.get(name_key(text), name) for text, name in plain.items()}
    spelled, notes = merge_spellings((plain[text] for text in counts.elements()), name_key)

    names, settled = {name: name for name in spelled.values()}, set()
    targets = {name_key(name): name for name in names}
    for old, new in label_map(set(names)).items():
        settled.add(found := find_class(old, names, f"labels.{old}"))
        names[found] = new and targets.setdefault(name_key(new), new)
    has_signs = "+" in names  # then "-" is a class
    unknown = {name for name in names.keys() - settled if is_no_label(name) and not (has_signs and name == "-")}
    totals = Counter(spelled[plain[text]] for text in counts.elements())
    if unknown:
        notes.append(f"These are no label: {_with_counts(unknown, totals)}.")
    given = {text: "" if spelled[name] in unknown else spelled[name] for text, name in plain.items()}
    return Labels(given, totals, {old: new for old, new in names.items() if old not in unknown}, settled, notes)


@dataclass(frozen=True)
class Classes:
    """What labels are matched with. `detected` is the class of those that `positive` covers.

    `rest`, if there is one, takes any label that fits no other class and that it `may_take`.
    """

    names: Sequence[str]
    positive: Positive = field(default_factory=Positive)
    detected: str = ""
    rest: str = ""
    may_take: Callable[[str], bool] = lambda label: True

    def class_of(self, label: str) -> str | None:
        return self._own_class(label) or (self.rest if self.rest and self.may_take(label) else None)

    def match(self, labels: Labels) -> dict[str, str | None]:
        """The class of each given label that is not left out. A doubtful one is asked about."""
        found = {given: self.class_of(name) for given, name in labels.names.items() if name}
        positives = self.positive.asked or [name for name in self.names if name != self.rest]
        negatives = [given for given in found if found[given] == self.rest and not self._own_class(labels.names[given])]
        unsettled = {given: labels.names.keys() - {given} for given in negatives if given not in labels.settled}
        ambiguity.ask({each: ambiguity.doubt_as_a_negative(each, positives, rest) for each, rest in unsettled.items()})
        return found

    def contents(self, labels: Labels, found: Mapping[str, str | None], noun: str = "image") -> list[str]:
        """What went into the rest, and into a positive class that is more than one label."""
        sentences = []
        for name in filter(None, (self.detected, self.rest)):
            if (own := [given for given in found if found[given] == name]) and own != [name]:
                total = counted(sum(labels.counts[each] for each in own), noun)
                sentences.append(f'"{name}" holds {total}: {_with_counts(own, labels.counts)}.')
        return sentences

    def _own_class(self, label: str) -> str | None:
        if found := same_class(label, self.names):
            return found
        if self.detected and self.positive.covers(label):
            return self.detected
        # Classes such as "benign" and "malignant" take any diagnosis of that nature.
        by_nature = {nature_of(name): name for name in self.names if spelling_key(name) in ambiguity.NATURE_NAMES}
        return class_for(label, self.names) or by_nature.get(nature_of(label))


@dataclass(frozen=True)
class Resolution:
    """By given label: its `subclasses`, before any were pooled, and its `classes`. One that is left out has ""."""

    labels: Labels
    subclasses: dict[str, str]
    classes: dict[str, str]
    notes: list[str]


Resolver = Callable[[list[str]], Resolution]


def for_a_study(labels: Labels, kept: Sequence[str] = (), positive: Positive = Positive()) -> Resolution:  # noqa: B008
    """The labels make the classes, but for those outside `kept`, if that lists any."""
    if kept:
        found = Classes(kept).match(labels)
        if found and len(set(found.values()) - {None}) < 2:
            raise InputError(
                f"This recipe's classes are {quoted(kept)}, and the data has {quoted(sorted(labels.distinct))}. "
                'Map them with --label-map FILE, or keep your own with --set "classes=[]".'
            )
        labels = replace(labels, names={given: found.get(given) or "" for given in labels.names})
    if not positive.asked:
        own = [given for given, name in labels.names.items() if name == given and given not in labels.settled]
        ambiguity.ask({given: ambiguity.doubt_as_a_class(given, labels.names.keys() - {given}) for given in own})
        return Resolution(labels, labels.names, labels.names, labels.notes)
    detected = positive.pooled(labels.distinct)[0]
    classes = Classes([OTHER], positive, detected, OTHER)
    found = classes.match(labels)
    notes = labels.notes + classes.contents(labels, found)
    return Resolution(labels, labels.names, {given: found.get(given) or "" for given in labels.names}, notes)


def for_a_model(labels: Labels, names: Sequence[str], kept: Sequence[str], positive: Positive) -> Resolution:
    """The classes are a finished study's. A label that has none keeps its usual name, as its image is still read."""

    def may_take(label: str) -> bool:
        is_placed = not positive.is_any_cancer or bool(nature_of(label))
        return is_placed and (not kept or bool(class_for(label, kept)))

    has_rest = len(names) == 2 and spelling_key(names[0]) in (OTHER, f"{OTHER}s")
    classes = Classes(names, positive, names[1] * bool(positive.asked), names[0] * has_rest, may_take)
    found = classes.match(labels)
    named = {given: found.get(given) or usual_name(name) or given + LEFT_OUT for given, name in labels.names.items()}
    return Resolution(labels, named, named, labels.notes)


def _with_counts(names: Iterable[str], counts: Counter[str]) -> str:
    ordered = sorted(names, key=lambda name: (-counts[name], natural_order(name)))
    return ", ".join(f'"{name}" ({counts[name]:,})' for name in ordered)
