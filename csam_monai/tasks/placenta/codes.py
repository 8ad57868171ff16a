"""SNOMED CT codes of the structures, for DICOM SEG."""

from csam_monai.io.dicom_seg import ANATOMY, Codes

CODES: Codes = {
    "placenta": (ANATOMY, ("78067005", "SCT", "Placenta")),
}
