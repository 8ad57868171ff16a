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


def write_itk(path: Path, array: np.ndarray, affine: np.ndarray) -> None:
    """For viewers that ask for a mask in these formats. A fourth axis becomes the voxels' components."""
    import SimpleITK as sitk

    lps = LPS_TO_RAS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(np.swapaxes(array, 0, 2), isVector=array.ndim == 4)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
