"""SNOMED CT codes of the structures, for DICOM SEG."""

from csam_monai.io.dicom_seg import ABNORMAL, ANATOMY, Codes

CODES: Codes = {
    "peripheral_zone": (ANATOMY, ("279706003", "SCT", "Peripheral zone of the prostate")),
    "transition_zone": (ANATOMY, ("399384005", "SCT", "Transition zone of the prostate")),
    "lesion": (ABNORMAL, ("52988006", "SCT", "Lesion")),
}
