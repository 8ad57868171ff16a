import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from csam_monai.geometry import Grid, Stack, resample

ORDERS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product([1, -1], repeat=3)
]


def affine(spacing, degrees, origin=(0, 0, 0)):
    return nib.affines.from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing, origin)


@given(
    st.tuples(*[st.sampled_from([0, 10, 45, 60, 90, 135])] * 3),
    st.sampled_from([(1, 1, 4), (0.7, 0.7, 0.5), (1, 1.3, 5)]),
)
def test_all_48_storage_orders_give_one_stack_with_the_acquired_slices_last(degrees, spacing):
    array = np.random.default_rng(0).random((6, 7, 3))
    image = nib.Nifti1Image(array, affine(spacing, degrees, (3, -8, 20)))
    reference = Stack.of(Grid(array.shape, image.affine))
    assert reference.grid.shape[2] == 3
    for order in ORDERS:
        stored = image.as_reoriented(order)
        stack, values = Stack.of(Grid(stored.shape, stored.affine)), stored.get_fdata()
        assert np.array_equal(stack.from_stored(values), reference.from_stored(array))
        assert np.allclose(stack.grid.affine, reference.grid.affine)
        assert np.array_equal(stack.to_stored(stack.from_stored(values)), values)


@pytest.mark.parametrize(
    ("degrees", "plane"), [((12, 5, 30), "axial"), ((80, 0, 0), "coronal"), ((0, 95, 0), "sagittal")]
)
def test_plane(degrees, plane):
    assert Grid((32, 40, 9), affine((1, 1, 4), degrees)).plane == plane


@pytest.mark.parametrize("nearest", [False, True])
def test_resampling_is_scipys(nearest):
    array = np.random.default_rng(0).random((20, 22, 9)).astype(np.float32)
    source, target = (
        Grid(array.shape, affine((2, 2, 3), (10, 0, 5))),
        Grid((15, 14, 6), affine((1.1, 1.1, 2), (0, 8, 0), (5, 6, 7))),
    )
    expected = ndimage.affine_transform(
        array,
        np.linalg.inv(source.affine) @ target.affine,
        output_shape=target.shape,
        order=int(not nearest),
        cval=np.nan,
    )
    inside = ~np.isnan(expected)
    assert inside.mean() > 0.5
    assert np.allclose(resample(array, source, target, nearest=nearest)[inside], expected[inside], atol=1e-4)
    assert not resample(
        array, source, Grid(target.shape, affine((1, 1, 1), (0, 0, 0), (500, 0, 0))), nearest=nearest
    ).any()
