"""The names that the placenta goes by."""

from csam_monai.io.mask_rules import MaskRules

MASK_RULES = MaskRules(
    synonyms={"placenta": r"pla[cz]enta(l|e)?(tissue)?"},
    background=r"f(o?e)tus|f(o?e)tal(body|brain)|amnioticfluid|umbilicalcord|bladder",
)
