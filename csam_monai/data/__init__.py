from csam_monai.data.case import Case
from csam_monai.data.datasets import CaseDataset
from csam_monai.data.find import find_cases
from csam_monai.data.split import Split, cases_to_score

__all__ = ["Case", "CaseDataset", "Split", "cases_to_score", "find_cases"]
