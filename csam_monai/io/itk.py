"""MetaImage and NRRD."""

from pathlib import Path

import numpy as np

from csam_monai.io.scan import LPS_TO_RAS, Scan, check_shape, make_scan


def read_itk(path: Path) -> Scan:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dims, components = reader.GetDimension(), reader.GetNumberOfComponents()
    check_shape(path, reader.GetSize() if dims < 3 else (*reader.GetSize(), components))
    image = reader.Execute()
    array = sitk.GetArrayFromImage(image).T
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (dims, dims))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return make_scan(path, np.moveaxis(array, 0, -1) if components > 1 else array, LPS_TO_RAS @ affine)
