from csam_monai.losses.appendicitis import AppendicitisLoss
from csam_monai.losses.cross_entropy import CrossEntropyLoss

__all__ = ["AppendicitisLoss", "CrossEntropyLoss"]
