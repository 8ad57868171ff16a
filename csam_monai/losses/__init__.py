from csam_monai.losses.cross_entropy import CrossEntropyLoss
from csam_monai.losses.dice_ce import SupervisedDiceCE
from csam_monai.names import on_demand

__getattr__ = on_demand(__name__, {})
__all__ = ["CrossEntropyLoss", "SupervisedDiceCE"]
