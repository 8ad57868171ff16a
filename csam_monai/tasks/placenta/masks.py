from csam_monai.io.mask_rules import MaskRules

MASK_RULES = MaskRules()
