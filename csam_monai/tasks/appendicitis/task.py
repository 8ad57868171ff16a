from csam_monai.data import Task
from csam_monai.errors import fault
from csam_monai.geometry import Grid, Stack
from csam_monai.io import Scan
from csam_monai.tasks.appendicitis.layouts import CONVENTIONS
from csam_monai.transforms.plausible import not_hounsfield

FAT, SOFT_TISSUE = (-300, -5), (5, 300)  # in Hounsfield units
LEAST_SHARE = 0.005


class AppendicitisTask(Task):
    """Appendicitis, and whether it is complicated, on contrast CT."""

    conventions = CONVENTIONS
    questions = ("appendicitis", "complicated")
    any_finer_spacing = True

    def stack_of(self, grid: Grid) -> Stack:
        return Stack.of(grid, grid.axial_axis)

    def check_input(self, name: str, scan: Scan) -> None:
        """Any abdomen has air or gas, something dense, and much fat and soft tissue on both sides of water."""
        sample = scan.array[::3, ::3, ::3]
        shares = (((sample > low) & (sample < high)).mean() for low, high in (FAT, SOFT_TISSUE))
        if scan.array.min() > -500 or scan.array.max() < 150 or min(shares) < LEAST_SHARE:
            raise not_hounsfield(scan)
        if not scan.oriented:
            expected = "a qform or sform that tells the patient's right from left"
            raise fault(scan.name, found="no orientation", expected=expected, remedy="Convert it from DICOM again.")
