"""A recipe: every setting of a study."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field, field_validator

from skinfold.datasets.labels.classes import Positive, order_classes
from skinfold.decisions.abstention import AbstentionSettings
from skinfold.decisions.cases import Unit
from skinfold.decisions.ensemble import Policy
from skinfold.decisions.precision import Targets
from skinfold.decisions.rule import Goal
from skinfold.decisions.weights import EnsembleSettings
from skinfold.recipe.tuning import SearchSettings, Tuning
from skinfold.settings import Table

FrozenViews = Annotated[int, Field(ge=1, le=8)]
Share = Annotated[float, Field(gt=0, lt=1)]


class AuditRecipe(Table):
    content: bool
    phash: bool


class MsldRecipe(Table):
    v2_test: bool


class HeadRecipe(Table):
    hidden: int = Field(ge=1, le=8192)
    dropout: list[Annotated[float, Field(ge=0, le=0.95)]] = Field(min_length=1)
    epochs: int = Field(ge=1, le=10_000)
    learning_rate: float = Field(gt=0, le=0.1)
    weight_decay: float = Field(ge=0, le=10)
    class_weighting: float = Field(ge=0, le=1)


class AugmentedRecipe(Table):
    per_group: int = Field(ge=0)
    original_share: float = Field(gt=0, le=1)


class ReferralRecipe(Table):
    classes: list[str] | None = None
    malignant: list[str] = Field(default_factory=list)
    sensitivity: float = Field(gt=0, le=1)


class AnalysisSettings(Table):
    """What to add to a report. None of it changes a model, so it may change when a study is repeated."""

    subgroups: list[str]
    compare: list[str]
    baseline: list[str]
    sensitivity: Share
    confidence: Share
    levels: list[Share] = Field(min_length=1, max_length=20)
    prevalences: list[Share] = Field(min_length=1, max_length=20)
    source_names: list[str] = Field(default_factory=list)
    fold_tests: bool = False
    within_folds: bool | None = None


class Published(Table):
    """A study's own data and results, to show beside ours."""

    title: str
    data: str
    layouts: list[str] = Field(default_factory=list)
    images: int
    positives: int | None = None
    groups: int | None = None
    remark: str = ""
    phash_pairs: int | None = None
    models: dict[str, dict[str, float]]


class MemberRecipe(Tuning):
    """One backbone's settings: the recipe's, with its own from [members] laid over them.

    `tag` chooses among timm's weights where the name does not.
    """

    learner: str
    frozen_views: FrozenViews
    frozen_size: int | None = Field(default=None, ge=32)
    tag: str | None = None
    family: str | None = None


class Recipe(Table):
    description: str
    seed: int = Field(ge=0, lt=2**32)
    folds: int = Field(ge=2, le=100)
    holdout: float = Field(ge=0, le=0.5)
    holdout_by: str
    folds_by: str
    validation: float = Field(ge=0.02, le=0.5)
    positive: str | list[str] | None = None
    classes: list[str]
    unit: Unit = "image"
    kind_column: str = ""
    inputs: list[str] = Field(default_factory=list)
    backbones: list[str] = Field(min_length=1)
    learner: str
    frozen_views: FrozenViews
    image_size: int = Field(ge=32, le=1024)
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    workers: int = Field(ge=0, le=16)
    calibration: Literal["temperature", "temperature_and_offsets"]
    decision: Goal | Literal["f1_at_precision"]
    resamples: int = Field(ge=100, le=100_000)
    targets: Targets
    ensemble: EnsembleSettings
    referral: ReferralRecipe
    abstention: AbstentionSettings
    analysis: AnalysisSettings
    audit: AuditRecipe
    msld: MsldRecipe
    head: HeadRecipe
    augmented: AugmentedRecipe
    finetune: Tuning
    search: SearchSettings
    members: dict[str, dict[str, Any]]
    labels: dict[str, str]
    values: dict[str, dict[str, str]] = Field(default_factory=dict)
    weights: dict[str, str]
    published: Published | None = None

    @field_validator("positive")
    @classmethod
    def _in_one_form(cls, names: str | list[str] | None) -> str | list[str] | None:
        """So that the order of the options does not make another study."""
        if not isinstance(names, list):
            return names
        return sorted(set(names)) if len(set(names)) > 1 else next(iter(names), None)

    @property
    def detected(self) -> Positive:
        asked = [self.positive] if isinstance(self.positive, str) else self.positive or []
        return Positive(asked, self.referral.malignant)

    def ordered(self, counts: Mapping[str, int]) -> list[str]:
        """The classes, from the number of images of each."""
        return order_classes(counts, bool(self.positive), self.referral.malignant)

    def with_analysis(self, **changes: Any) -> "Recipe":
        return self.model_copy(update={"analysis": self.analysis.model_copy(update=changes)})

    def member(self, name: str) -> MemberRecipe:
        """A table of [members] applies to the backbone of that name, with any tag."""
        own = self.members.get(architecture(name), {}) | self.members.get(name, {})
        common = {"learner": self.learner, "frozen_views": self.frozen_views} | self.finetune.model_dump()
        return MemberRecipe.model_validate(common | own)

    def tuning_of(self, name: str) -> Tuning:
        return Tuning(**self.member(name).model_dump(include=set(Tuning.model_fields)))

    @property
    def holdout_column(self) -> str:
        """A report may name it, but not the value, which could be a person's."""
        return re.split("[<>=]", self.holdout_by)[0].strip()

    @property
    def fine_tuned(self) -> list[str]:
        return [name for name in self.backbones if self.member(name).learner == "finetune"]

    @property
    def policy(self) -> Policy:
        goal = self.targets if self.decision == "f1_at_precision" else self.decision
        return Policy(goal, offsets=self.calibration == "temperature_and_offsets", ensemble=self.ensemble)

    @property
    def for_other_data(self) -> dict[str, Any]:
        """The keys that a model folder keeps, so that it reads labels and sets thresholds as its study did."""
        kept: dict[str, Any] = {
            "positive": self.positive,
            "classes": self.classes,
            "referral.malignant": self.referral.malignant,
        }
        kept |= {"referral.sensitivity": self.referral.sensitivity, "decision": self.decision.partition("_at_")[0]}
        return kept | {f"abstention.{name}": each for name, each in self.abstention.model_dump().items()}

    def to_toml(self) -> str:
        """`within_folds` is left out where it only follows `folds_by`, so that it follows it in the next study too."""
        recipe = self.with_analysis(within_folds=None) if self.analysis.within_folds == bool(self.folds_by) else self
        return tomli_w.dumps(recipe.model_dump(exclude_none=True))


def architecture(name: str) -> str:
    """A timm name without its tag."""
    return name.partition(".")[0]
