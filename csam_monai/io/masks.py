"""Masks of any supported form, in a task's labels."""

from csam_monai.io.mask_names import label_named
from csam_monai.io.mask_rules import IGNORED

__all__ = ["IGNORED", "label_named"]
