from csam_monai.reports.model_card import write_model_card
from csam_monai.reports.report import write_report

__all__ = ["write_model_card", "write_report"]
