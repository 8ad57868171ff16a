"""The names that the heart's structures go by."""

from csam_monai.io.mask_rules import MaskRules

_LEFT = r"(lv|leftventric(le|ular)|ventricleleft)"
_RIGHT = r"(rv|rightventric(le|ular)|ventricleright)"
_CAVITY = r"(c|bp|cav|cavity|blood|bloodpool|pool|endo|endocardium)?"

MASK_RULES = MaskRules(
    synonyms={
        "right_ventricle": rf"(heart)?{_RIGHT}{_CAVITY}",
        "myocardium": rf"(heart)?({_LEFT}?(myo|myocardium){_LEFT}?|{_LEFT}(m|wall)|mlv)",
        "left_ventricle": rf"(heart)?{_LEFT}{_CAVITY}",
    },
    background=r"(heart)?([lr]a|(left|right)atrium|atrium(left|right)|aorta|pulmonaryartery)",
)
