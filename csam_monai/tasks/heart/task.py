from csam_monai.data import Task
from csam_monai.geometry import Grid
from csam_monai.tasks.heart.codes import CODES
from csam_monai.tasks.heart.layouts import CONVENTIONS
from csam_monai.tasks.heart.masks import MASK_RULES


class HeartTask(Task):
    """Both ventricles and the myocardium, on short-axis cine MRI."""

    conventions = CONVENTIONS
    mask_rules = MASK_RULES
    codes = CODES
    names_views = False

    def view_of(self, grid: Grid) -> str:
        return "short-axis"
