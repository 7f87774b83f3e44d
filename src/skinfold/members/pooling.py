"""Members are fitted on photographs, and the ensemble on cases. This goes from each to the other."""

from dataclasses import dataclass, replace

import numpy as np

from skinfold.decisions.cases import Part, highest
from skinfold.errors import InputError
from skinfold.files import Arrays
from skinfold.members.base import Images, Output
from skinfold.splits.training_sets import Examples, Split, TrainingSet


@dataclass(frozen=True)
class Pooling:
    """For the photographs that one `part` sees. Where each image is a case, nothing changes."""

    images: Images
    part: Part

    def can_train(self, training: TrainingSet) -> bool:
        return self._is_plain or len(set(self._training(training).inner)) > 1

    def split(self, split: Split) -> Split:
        """The same split, of photographs in place of cases."""
        if self._is_plain:
            return split
        training, tuning = self._training(split.training), split.tuning
        if tuning:
            originals, validation = (self._examples(each, training) for each in (tuning.originals, tuning.validation))
            is_seen = self._is_seen[tuning.augmented.rows]
            augmented = Examples(tuning.augmented.rows[is_seen], tuning.augmented.labels[is_seen])
            tuning = replace(tuning, originals=originals, augmented=augmented, validation=validation)
        if not self.can_train(split.training) or (tuning and not len(tuning.validation.rows)):
            raise InputError(
                f'Too few cases have a photograph of the kind "{self.part.kind}" to train on it in '
                f"{split.name.replace('-', ' ')}. Merge it with another kind, or use --kind-column none."
            )
        return Split(self.part.fit(split.name), training, self._tested(split), tuning, split.with_ood)

    def fitted(self, fitted: Arrays, split: Split) -> Arrays:
        """A fit on `self.split(split)`, with its outputs by case."""
        if self._is_plain:
            return fitted
        held_out = self.output(Output.read(fitted, "held_out"), split.held_out.rows)
        test = self.output(Output.read(fitted, "test"), split.test)
        return fitted | held_out.arrays("held_out") | test.arrays("test")

    def output(self, output: Output, cases: np.ndarray) -> Output:
        """From that of the photographs of `cases`."""
        if self._is_plain:
            return output
        images, places = self.images, self._rows(cases)[1]
        logits, plain = (
            None if each is None else images.spec.pooled(each[: len(places)], places, len(cases), images.classes)
            for each in (output.logits, output.plain)
        )
        assert logits is not None
        return Output(
            logits, None if output.ood is None else highest(output.ood[: len(places)], places, len(cases)), plain
        )

    @property
    def seen(self) -> Images:
        """To predict on."""
        if not self.part.kind:
            return self.images
        return Images(
            [key for key, is_seen in zip(self.images.keys, self._is_seen, strict=True) if is_seen], self.images.classes
        )

    @property
    def _is_plain(self) -> bool:
        return self.images.spec.unit == "image"

    @property
    def _is_seen(self) -> np.ndarray:
        return (self.images.kinds == self.part.kind) | (not self.part.kind)

    def _rows(self, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The photographs of `cases`, which are in order, and the position of each one's case among them."""
        of_photographs = self.images.cases
        rows = np.flatnonzero(np.isin(of_photographs, cases) & self._is_seen[: len(of_photographs)])
        return rows, np.searchsorted(cases, of_photographs[rows])

    def _training(self, training: TrainingSet) -> TrainingSet:
        rows, places = self._rows(training.rows)
        found = replace(training.only(places), rows=rows)
        if self.images.own_labels is None:
            return found
        labels, subclasses = self.images.own_labels[rows].T
        return replace(found, labels=labels, subclasses=subclasses)

    def _examples(self, cases: Examples, training: TrainingSet) -> Examples:
        own = training.only(np.isin(training.rows, self._rows(cases.rows)[0]))
        return Examples(own.rows, own.labels)

    def _tested(self, split: Split) -> np.ndarray:
        """A member need not cope with an empty test fold, so one photograph stands in. `output` drops it."""
        rows = self._rows(split.test)[0]
        return rows if len(rows) or not len(split.test) else self._rows(split.training.rows)[0][:1]
