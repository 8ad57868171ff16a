from csam_monai.data.conventions import Conventions

CONVENTIONS = Conventions()
