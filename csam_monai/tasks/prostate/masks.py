"""The names that the prostate's zones and lesions go by."""

from csam_monai.io.mask_rules import MaskRules

ZONES = {"peripheral_zone": 1, "transition_zone": 2}

_PERIPHERAL = r"(prostate)?(pz|peripheral(zone)?)(prostate)?"
_TRANSITION = r"(prostate)?(tz|cg|transition(al)?(zone)?|centralgland)(prostate)?"
_ZONE_NAMES = {"peripheral_zone": _PERIPHERAL, "transition_zone": _TRANSITION}
# Only words that leave a lesion a cancer. Any other word may deny it, so a name that has one is not guessed at.
_QUALIFIERS = (
    r"(prostat(e|ic)|clinically|significant|cs|malignant|index|dominant|target|[pt]z|left|right|t2w?|adc|dwi)*"
)
_CANCER = r"(lesion|tumou?r|cancer|(adeno)?carcinoma|pca)s?"
_NOT_CANCER = r"benign\w*|\w*benign\d*|bph|prostatitis|(whole)?(prostate|gland|prostategland)"

ZONES_RULES = MaskRules(synonyms=_ZONE_NAMES)
CANCER_RULES = MaskRules(
    synonyms={**_ZONE_NAMES, "lesion": rf"({_QUALIFIERS}{_CANCER})+{_QUALIFIERS}"},
    background=rf"{_NOT_CANCER}|{_PERIPHERAL}|{_TRANSITION}",
    unnamed=dict.fromkeys((2, 3, 4, 5), "lesion"),  # PI-CAI stores each lesion's ISUP grade
)
