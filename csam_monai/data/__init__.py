from csam_monai.data.case import Case
from csam_monai.data.find import find_cases
from csam_monai.data.split import Split, cases_to_score
from csam_monai.data.task import Task
from csam_monai.names import on_demand

# It needs MONAI, which writing phantoms should not wait for.
__getattr__ = on_demand(__name__, {"CaseDataset": "datasets"})
__all__ = ["Case", "CaseDataset", "Split", "Task", "cases_to_score", "find_cases"]
