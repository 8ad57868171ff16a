from csam_monai.io.mask_rules import MaskRules

ZONES = {"peripheral_zone": 1, "transition_zone": 2}
ZONES_RULES = MaskRules()
CANCER_RULES = MaskRules()
