from csam_monai.data.case import Case
from csam_monai.data.find import find_cases
from csam_monai.data.given_masks import masks_for
from csam_monai.data.records import as_cases
from csam_monai.data.split import Split, cases_to_score
from csam_monai.data.surveying import Survey, survey
from csam_monai.data.task import Task
from csam_monai.names import on_demand

# It needs MONAI, which writing phantoms should not wait for.
__getattr__ = on_demand(__name__, {"CaseDataset": "datasets"})
__all__ = [
    "Case",
    "CaseDataset",
    "Split",
    "Survey",
    "Task",
    "as_cases",
    "cases_to_score",
    "find_cases",
    "masks_for",
    "survey",
]
