from csam_monai.io.read import read_scan
from csam_monai.io.scan import BLANK, Scan, Source

__all__ = ["BLANK", "Scan", "Source", "read_scan"]
