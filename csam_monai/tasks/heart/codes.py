"""SNOMED CT codes of the structures, for DICOM SEG."""

from csam_monai.io.dicom_seg import ANATOMY, Codes

CODES: Codes = {
    "right_ventricle": (ANATOMY, ("53085002", "SCT", "Right ventricle")),
    "myocardium": (ANATOMY, ("74281007", "SCT", "Myocardium")),
    "left_ventricle": (ANATOMY, ("87878005", "SCT", "Left ventricle")),
}
