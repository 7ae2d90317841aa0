//! The formats that a Cargo feature has left out. They are still detected, and refused by name.

use super::{Format, Special};
use crate::Error;
use crate::arrays::hdf5::is_hdf5;
use crate::columnar::PARQUET as PARQUET_FILE;
use crate::detect::Fit;

const ABOUT: &str = "not in this build";

pub(super) const HDF5: Format = Format {
    name: "hdf5",
    about: ABOUT,
    takes: &[Special::Dataset, Special::Group],
    fit: |sample| Ok(if is_hdf5(sample) { Fit::Plain } else { Fit::No }),
    open: |_| Err(Error::without_feature("HDF5", "hdf5")),
};

pub(super) const RETURNN_HDF: Format = Format { name: "returnn-hdf", fit: |_| Ok(Fit::No), ..HDF5 };

pub(super) const PARQUET: Format = Format {
    name: "parquet",
    about: ABOUT,
    takes: &[Special::Globs],
    fit: |sample| PARQUET_FILE.fit(sample),
    open: |_| Err(Error::without_feature("Parquet", "parquet")),
};
