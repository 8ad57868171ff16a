from csam_monai.data import Task
from csam_monai.tasks.placenta.codes import CODES
from csam_monai.tasks.placenta.layouts import CONVENTIONS
from csam_monai.tasks.placenta.masks import MASK_RULES


class PlacentaTask(Task):
    """The placenta, on MRI in any view."""

    conventions = CONVENTIONS
    mask_rules = MASK_RULES
    codes = CODES
