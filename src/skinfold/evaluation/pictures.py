"""What kind of picture a study's images are, where its data say."""

from skinfold.datasets.layouts import isic, msld
from skinfold.datasets.manifest import own_columns
from skinfold.datasets.tables.inputs import kind_column
from skinfold.evaluation.subgroups.levels import NOT_RECORDED, RARE, levels_of
from skinfold.splits.cohort import Cohort

_BY_LAYOUT = dict.fromkeys(
    [isic.HAM10000, isic.ISIC_2017, isic.ISIC_2018, isic.ISIC_2019, isic.ISIC_2020], "dermoscopic"
)
_BY_LAYOUT |= dict.fromkeys([msld.V1, msld.V2], "ordinary photographs of rashes")
_BY_LAYOUT[isic.ISIC_2024] = "crops of total-body photographs"


def kinds_of_picture(cohort: Cohort) -> list[str]:
    """From a column such as `image_type`, or else from the public datasets among the sources."""
    table = own_columns(cohort.originals)
    if column := kind_column(table, "", cohort.spec.kind_column):
        found = levels_of(table[column], cohort.originals["group"]).cat.remove_unused_categories().cat.categories
        return [each for each in found if each not in (NOT_RECORDED, RARE)]
    layouts = " ".join(source.layout for source in cohort.manifest.sources.values())
    return list(dict.fromkeys(kind for layout, kind in _BY_LAYOUT.items() if layout in layouts))
