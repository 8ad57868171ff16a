"""One scan, or any folder of scans and DICOM studies. Sequences and masks are told apart, and paired, by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.dicom_studies import Study, studies_among
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.identifiers import made_unique
from csam_monai.data.layouts.pairing import Pairing, Rank, key_of
from csam_monai.data.layouts.provenance import OURS, Provenance
from csam_monai.data.layouts.roles import LABEL, OTHER_MASK, OTHER_SCAN, UNNAMED, Named, Roles
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.task import Task
from csam_monai.data.words import Kind, column_name
from csam_monai.errors import fault, listing
from csam_monai.io import Source
from csam_monai.io.read import ending, may_be_4d, stem

Partners = dict[str, list[tuple[Rank, Named]]]  # by role


def is_first_input(path: Path, task: Task) -> bool:
    """Whether a file in a flat folder starts a case, rather than being a mask or a further sequence of one."""
    file = Roles(path.parent, task).of(path)
    is_only_hinted = bool(file.hints) and not file.is_explicit  # liver_007 may well be a scan
    return file.role in (task.first_input, UNNAMED) or is_only_hinted


class _Reading:
    """One attempt to sort the files into cases."""

    def __init__(self, roles: Roles, paths: Sequence[Path], studies: Sequence[Study]) -> None:
        self.task = task = roles.task
        self.left_out: dict[Path, str] = {}
        self.files = [roles.of(path) for path in paths]
        self.studies = {roles.bare(study.folder): study for study in studies}
        scans = [file for file in self.files if file.role in (*roles.scans, UNNAMED)]
        other_views = roles.other_views(scans)
        has_named = any(file.role == task.first_input for file in scans)
        for file in scans:
            # A file that names no sequence may hold all the channels.
            is_stray = file.role == UNNAMED and has_named and not may_be_4d(file.path)
            if is_stray or file in other_views:
                file.role = OTHER_SCAN
        self.firsts = [file for file in self.files if file.role in (task.first_input, UNNAMED)]
        self.partners: dict[Named, Partners] = defaultdict(lambda: defaultdict(list))
        self.orphans: list[Named] = []
        self.fitting: list[Named] = []
        self._pair(Pairing([*self.firsts, *self.studies], task.conventions))

    def _pair(self, pairing: Pairing) -> None:
        for file in (file for file in self.files if file.role not in (self.task.first_input, UNNAMED)):
            if file.role == OTHER_SCAN:
                self.left_out[file.path] = "named as a sequence or view that the bundle does not take"
                continue
            scans, rank = pairing.scans_for(file)
            self.fitting += [file] if scans else []
            if file.role == OTHER_MASK or (file.role == LABEL and self.task.questions):
                self.left_out[file.path] = "named as a mask that the bundle does not take"
            elif len(scans) == 1:
                self.partners[scans[0]][file.role].append((rank, file))
            elif scans:
                self.left_out[file.path] = "its name fits several scans; pair them in a manifest"
            elif file.role == LABEL or self.task.inputs[file.role] in self.task.mask_inputs:
                self.left_out[file.path] = "named as a mask, but no scan's name fits it"
            else:
                self.orphans.append(file)

    def idle_hints(self) -> set[object]:
        """Words such as `liver` in liver_007, which could mark masks, but mark no file that fits a scan."""
        hints = {hint for file in self.files for hint in file.hints}
        idle = hints - {hint for file in self.fitting for hint in file.hints}
        # labels/ and the like stay what they say, unless nothing else is there.
        telling = {hint for file in self.files if _in_mask_folder(file) for hint in file.hints if isinstance(hint, str)}
        return set(idle - telling or (idle if not self.firsts and not self.studies else ()))

    def _closest(self, candidates: list[tuple[Rank, Named]]) -> list[Named]:
        best = min(((not file.is_explicit, rank) for rank, file in candidates), default=None)
        closest = [file for rank, file in candidates if (not file.is_explicit, rank) == best]
        others = (file.path for _, file in candidates if file not in closest)
        self.left_out |= dict.fromkeys(others, "another file's name fits its scan better")
        return closest

    def _label(
        self, candidates: list[tuple[Rank, Named]], in_dicom: Sequence[Path], origins: Provenance
    ) -> Source | None:
        for path in [*(file.path for _, file in candidates), *in_dicom]:
            if reason := origins.why_not_truth(path):
                self.left_out[path] = reason
        candidates = [(rank, file) for rank, file in candidates if file.path not in self.left_out]
        parts = [file for _, file in candidates if file.structure]
        whole = [file.path for file in self._closest([pair for pair in candidates if not pair[1].structure])]
        whole += [path for path in in_dicom if path not in self.left_out]
        by_name = {column_name(file.spelling(file.structure)): file.path for file in parts}
        if len(whole) == 1:
            self.left_out |= {file.path: "its scan also has a mask of all structures" for file in parts}
            return Source(whole[0])
        if not whole and parts and len(by_name) == len(parts):
            return Source(parts[0].path, parts=by_name)
        rivals = [*whole, *(file.path for file in parts)]
        self.left_out |= dict.fromkeys(rivals, "one of several masks for its scan; choose one in a manifest")
        return None

    def case(self, first: Named, origins: Provenance) -> tuple[Path, Case]:
        """With the folder that tells it from a namesake."""
        task, partners, study = self.task, self.partners[first], self.studies.get(first)
        if study:
            inputs = {
                n: Source(study.folder, study=study.uid) for n, k in task.inputs.items() if k not in task.mask_inputs
            }
            folder, name = study.folder.parent, study.name
        else:
            inputs = {"image" if first.role == UNNAMED else first.role: Source(first.path)}
            folder, name = _place(first) if task.in_channels > 1 else (first.path.parent, stem(first.path))
        problem = None
        for role in task.inputs:
            files = [file.path for file in self._closest(partners[role])]
            inputs |= {role: Source(files[0])} if files else {}
            if len(files) > 1:
                problem = str(
                    fault(first.path, found=listing(files), expected=f"one {role}", remedy="Write a manifest.")
                )
        inputs = {name: inputs[name] for name in ("image", *task.inputs) if name in inputs}
        in_dicom = study.segmentations if study and not task.questions else ()
        return folder, Case(name, "", inputs, self._label(partners[LABEL], in_dicom, origins), fault=problem)

    def incomplete_cases(self) -> list[tuple[Path, Case]]:
        """Sequences without their first. Reading such a case names what it lacks."""
        groups = defaultdict(list)
        for file in self.orphans:
            groups[key_of(word for word in file.words if word not in file.role_words)].append(file)
        places = [(_place(files[0]), {file.role: Source(file.path) for file in files}) for files in groups.values()]
        return [(folder, Case(name, "", inputs)) for (folder, name), inputs in places]


def _in_mask_folder(file: Named) -> bool:
    folders = [word for word in file.role_words if word.kind is Kind.MASK and word.level < len(file.names) - 1]
    return not file.is_explicit and any(file.spelling([word]) == file.names[word.level] for word in folders)


def _place(file: Named) -> tuple[Path, str]:
    """The folder and the name of a case of several sequences: what its path says besides the sequence."""
    name, folder, last = stem(file.path), file.path.parent, len(file.names) - 1
    if not file.role_words:
        return folder, name
    first, final = file.role_words[0], file.role_words[-1]
    if first.level < last:
        return folder.parent, name
    before, after = name[: first.start].strip("_-. "), name[final.end :].strip("_-. ")
    tells_more = any(
        w.level == last and w.start > final.start and w.kind not in (Kind.NAME, Kind.DETAIL) for w in file.words
    )
    name = "_".join(filter(None, (before, after if tells_more or not before else ""))) or folder.name
    return (folder.parent if name == folder.name else folder), name


def read_files(root: Path, paths: Sequence[Path], task: Task) -> Found:
    found, origins, roles = Found(), Provenance(task.conventions), Roles(root, task)
    found.left_out = {path: OURS for path in paths if ending(path) and origins.is_output(path)}
    scans = [path for path in paths if ending(path) and path not in found.left_out]
    studies = studies_among([path for path in paths if not ending(path)], found.left_out)
    reading = _Reading(roles, scans, studies)
    while idle := reading.idle_hints() - roles.plain:
        roles.plain |= idle
        reading = _Reading(roles, scans, studies)
    placed = [reading.case(first, origins) for first in (*reading.firsts, *reading.studies)]
    found.cases = made_unique(placed + reading.incomplete_cases())
    found.left_out |= reading.left_out
    found.used = {path for study in studies for path in study.images}
    of_studies = found.cases[len(reading.firsts) :]
    found.dicom_patients = {case.id: study.patient for case, study in zip(of_studies, studies, strict=False)}
    return found


def read_one(path: Path, task: Task) -> Found:
    """A first sequence brings the others that lie beside it."""
    if task.in_channels > 1 and Roles(path.parent, task).of(path).role == task.first_input:
        cases = read_files(path.parent, Folder(path.parent).scans, task).cases
        if own := [case for case in cases if Source(path) in case.inputs.values()]:
            return Found(own)
    case = Case(stem(path), "", {task.first_input if task.in_channels == 1 else "image": Source(path)})
    return Found(made_unique([(path.parent, case)]))
