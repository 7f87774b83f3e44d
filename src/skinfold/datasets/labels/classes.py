"""Class names: the positive class, and the order of the classes."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from skinfold.datasets.labels.diagnoses import Nature, class_for, is_cancer, nature_of, same_class
from skinfold.datasets.spelling import spelling_key
from skinfold.errors import InputError, nearest, quoted

OTHER = "other"
EITHER = " or "  # between the names of classes that are pooled

_ANY_CANCER = ("malignant", "cancer")
_NEGATIVE = re.compile(r"others?|normal|healthy|benign|controls?|neg(ative)?|false|absent|0|no|non.+|not(?!e).+")


@dataclass(frozen=True)
class Positive:
    """The classes to detect, as the user names them, and any labels that they say are `malignant`."""

    asked: Sequence[str] = ()
    malignant: Sequence[str] = ()

    @property
    def is_any_cancer(self) -> bool:
        return any(spelling_key(each) in _ANY_CANCER for each in self.asked)

    def covers(self, label: str) -> bool:
        """Whether a label is one of those asked for, or a kind of one."""
        is_malignant = is_cancer(label) or class_for(label, self.malignant)
        return bool(class_for(label, self.asked) or (self.is_any_cancer and is_malignant))

    def pooled(self, labels: Collection[str]) -> tuple[str, set[str]]:
        """The positive class's name, and those of `labels` that it holds."""
        names = set()
        for each in self.asked:
            if not any(map(replace(self, asked=[each]).covers, labels)):
                if spelling_key(each) in _ANY_CANCER:
                    raise InputError(
                        f"--positive {each}: none of the classes ({quoted(sorted(labels))}) is known as a cancer. "
                        "Name each cancer with --malignant CLASS."
                    )
                find_class(each, labels, "--positive")
            names.add(same_class(each, labels) or each)
        if OTHER in map(spelling_key, names):
            raise InputError(f'--positive cannot be "{OTHER}", the name that the rest get. Name the class to detect.')
        return EITHER.join(sorted(names, key=natural_order)), set(filter(self.covers, labels))


def require_known(labels: Iterable[str]) -> None:
    """Refuse to guess whether any of `labels` is a cancer."""
    if unknown := sorted((each for each in labels if nature_of(each) is None), key=natural_order):
        raise InputError(
            f"These data have cancers, and skinfold does not know whether {quoted(unknown)} "
            f"{'is' if len(unknown) == 1 else 'are'} malignant. Add --malignant CLASS for each that is. If none is, "
            "name any one of the cancers. Unknown classes that you do not name then count as benign."
        )


def find_class(name: str, classes: Iterable[str], option: str) -> str:
    found = same_class(name, known := sorted(classes))
    if found is None:
        raise InputError(f'{option}: there is no class "{name}". {nearest(name, known)}')
    return found


def order_classes(counts: Mapping[str, int], has_positive: bool = False, malignant: Collection[str] = ()) -> list[str]:
    """The classes in a fixed order. Of two, the positive one is last: that asked for, the graver, or the rarer."""
    if len(counts) != 2:
        return sorted(counts, key=natural_order)
    if has_positive:
        return sorted(counts, key=lambda name: name != OTHER)
    return sorted(counts, key=lambda name: (gravity(name, malignant), -counts[name], name))


def gravity(name: str, malignant: Collection[str] = ()) -> int:
    """0 for a name such as "healthy" or "other"; then benign lesions, other diseases, precancers and cancers."""
    if class_for(name, malignant) or is_cancer(name):
        return Nature.MALIGNANT
    if is_negative(name) and spelling_key(name) != "benign":
        return 0
    return nature_of(name) or Nature.NON_NEOPLASTIC


def is_negative(name: str) -> bool:
    says_no = _NEGATIVE.fullmatch(spelling_key(name)) or re.match(r"(?i)no[\W_]", name)
    return bool(says_no) and not is_cancer(name)


def natural_order(name: str) -> tuple[str, str]:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()), name
