"""The search for settings: Optuna's NSGA-II, a generation at a time.

Optuna does not store its sampler's state. A seeded sampler that is told the same results in the same order
asks for the same trials, so a search resumes by replaying its saved results.
"""

import math
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from skinfold.decisions.scores import Score, merit
from skinfold.recipe.tuning import Range, SearchSettings, Tuning


@dataclass(frozen=True)
class Trial:
    generation: int
    settings: dict[str, Any]
    scores: dict[str, float]
    is_feasible: bool


class Search:
    """One backbone's search on one training set."""

    def __init__(self, settings: SearchSettings, monitor: Score, seed: int) -> None:
        self._settings, self._monitor = settings, monitor
        self._space = {name: _distribution(name, values) for name, values in settings.space.items()}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.NSGAIISampler(population_size=settings.population, seed=seed)
        self._study = optuna.create_study(directions=["maximize", "maximize", "minimize"], sampler=sampler)
        self._asked: list[optuna.Trial] = []
        self.trials: list[Trial] = []

    def ask(self) -> list[dict[str, Any]]:
        """The settings of the next generation's trials; none when the search is over."""
        count = min(self._settings.population, self._settings.trials - len(self.trials))
        self._asked = [self._study.ask(self._space) for _ in range(count)]
        return [trial.params for trial in self._asked]

    def tell(self, results: list[dict[str, float]]) -> None:
        """Validation scores, in the order asked. Those of a trial that diverged are NaN."""
        for trial, scores in zip(self._asked, results, strict=True):
            shortfalls = {name: floor - _or(scores[name], 0) for name, floor in self._settings.floors.items()}
            for name, shortfall in shortfalls.items():
                trial.set_constraint(name, shortfall)
            # A trial told as failed would leave its generation short, so one that diverged is told as the worst.
            self._study.tell(trial, [_or(scores["auc"], 0), _or(scores["f1"], 0), _or(scores["log_loss"], 1e3)])
            generation = trial.number // self._settings.population + 1
            self.trials.append(Trial(generation, trial.params, scores, all(each <= 0 for each in shortfalls.values())))

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For trials.csv."""
        best = self.best
        rows = []
        for number, trial in enumerate(self.trials):
            row = {"trial": number + 1, "generation": trial.generation, "feasible": int(trial.is_feasible)}
            settings = {name: int(each) if isinstance(each, bool) else each for name, each in trial.settings.items()}
            rows.append(row | {"chosen": int(number == best)} | trial.scores | settings)
        return rows

    @property
    def best(self) -> int:
        """The position of the best trial: feasible ones first, then by the monitored score."""
        ranks = [(trial.is_feasible, merit(trial.scores, self._monitor)) for trial in self.trials]
        return ranks.index(max(ranks))


def _distribution(name: str, values: Range | list[Any]) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if Tuning.model_fields[name].annotation is int:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _or(value: float, worst: float) -> float:
    return worst if math.isnan(value) else value
