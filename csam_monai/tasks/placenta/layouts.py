"""What a split keeps together is the pregnancy."""

from csam_monai.data.conventions import Conventions

CONVENTIONS = Conventions(person_words="pregnancy|mother|maternal|fetus|foetus", own_scans=r"haste|ssfse|ga[-_]?\d\d")
