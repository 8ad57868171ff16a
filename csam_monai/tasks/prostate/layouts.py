from csam_monai.data.conventions import Conventions

ZONES_CONVENTIONS = Conventions()
CANCER_CONVENTIONS = Conventions()
