"""Tiny DICOM studies, written as scanners write theirs."""

import itertools

import numpy as np
import pydicom
from pydicom.uid import generate_uid

AXIAL, SAGITTAL, OBLIQUE = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [0.6, 0.8, 0, 0.48, -0.36, -0.8]
TEXTURE = np.arange(48).reshape(6, 8)
_instances = itertools.count(1)


def image(series, z, value, *, plane=AXIAL, private=(), **attributes):
    """A slice `z` mm along its normal, whose first pixel holds `value`."""
    one = pydicom.Dataset()
    one.file_meta = pydicom.dataset.FileMetaDataset()
    one.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    one.SOPClassUID, one.SOPInstanceUID = pydicom.uid.MRImageStorage, generate_uid()
    one.StudyInstanceUID, one.FrameOfReferenceUID, one.SeriesInstanceUID = "2.25.1", "2.25.2", f"2.25.10{series}"
    one.Modality, one.SeriesNumber, one.InstanceNumber = "MR", series, next(_instances)
    one.StudyDate, one.StudyTime, one.ImageType = "20200101", "090000", ["ORIGINAL", "PRIMARY", "M"]
    one.ImagePositionPatient = (np.cross(plane[:3], plane[3:]) * z + (3, 5, 7)).round(4).tolist()
    one.ImageOrientationPatient, one.PixelSpacing, one.SliceThickness = plane, [1.5, 1.25], 8
    one.set_pixel_data((TEXTURE + value).astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    one.update(attributes)
    for tag, vr, content in private:
        one.add_new(tag, vr, content)
    return one


def stack(series, value, slices=range(6), **attributes):
    """Slice k holds `value` + k."""
    return [image(series, 10 * k, value + k, **attributes) for k in slices]


def cine(series, value, slices=range(6), phases=3, interval=300, **attributes):
    """Slice k of phase t holds `value` + k + 10 t."""
    return [
        image(series, 10 * k, value + k + 10 * t, TriggerTime=interval * t, **attributes)
        for k in slices
        for t in range(phases)
    ]


def per_slice(first_series, value, slices=range(6), name="CINE_SAX", **attributes):
    return [
        one
        for k in slices
        for one in cine(first_series + k, value, [k], SeriesDescription=f"{name}_b{k + 1}", **attributes)
    ]


def enhanced(images):
    """The same images as the frames of one file."""
    groups = {
        "PlanePositionSequence": {"ImagePositionPatient": "ImagePositionPatient"},
        "PlaneOrientationSequence": {"ImageOrientationPatient": "ImageOrientationPatient"},
        "PixelMeasuresSequence": {"PixelSpacing": "PixelSpacing", "SliceThickness": "SliceThickness"},
        "MRImageFrameTypeSequence": {"ImageType": "FrameType"},
        "CardiacSynchronizationSequence": {"TriggerTime": "NominalCardiacTriggerDelayTime"},
    }
    whole = image(images[0].SeriesNumber, 0, 0, SOPClassUID=pydicom.uid.EnhancedMRImageStorage)
    whole.set_pixel_data(np.stack([one.pixel_array for one in images]), "MONOCHROME2", 16)
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing
    whole.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in images]
    for one, own in zip(images, whole.PerFrameFunctionalGroupsSequence, strict=True):
        for group, keywords in groups.items():
            item = pydicom.Dataset()
            item.update({new: one.get(old) for old, new in keywords.items()})
            setattr(own, group, [item])
    return [whole]


def save(folder, *groups, syntax=None):
    """In a shuffled order, so that nothing can lean on the files' names."""
    images = [one for group in groups for one in group]
    folder.mkdir(exist_ok=True)
    for name, one in zip(np.random.default_rng(0).permutation(len(images)), images, strict=True):
        one.file_meta.TransferSyntaxUID = syntax or one.file_meta.TransferSyntaxUID
        one.save_as(folder / f"IM{name}", enforce_file_format=True)
    return folder


def values(scan):
    """The first pixel of each slice, and of each phase."""
    return scan.array[0, 0].round(2).tolist()
