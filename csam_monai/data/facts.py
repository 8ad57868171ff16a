"""What reading a case shows about it."""

from dataclasses import dataclass, field


@dataclass
class Facts:
    """Sizes are in the working orientation: in plane, then slices. Every field can be stored as JSON."""

    fingerprint: str  # of the first input's voxels
    shape: list[int]
    spacing: list[float]
    view: str
    label_ml: dict[str, float] | None = None  # by structure; None without a mask
    slice_labels: list[int] | None = None  # 1 positive, 0 normal, -1 unclear
    warnings: list[str] = field(default_factory=list)
    content: str = ""  # a hash of the case's files and labels, set by the cache
