from csam_monai.data import Task
from csam_monai.tasks.appendicitis.layouts import CONVENTIONS


class AppendicitisTask(Task):
    """Appendicitis, and whether it is complicated, on contrast CT."""

    conventions = CONVENTIONS
    questions = ("appendicitis", "complicated")
