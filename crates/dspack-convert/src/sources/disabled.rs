//! The formats that a Cargo feature has left out. They are still detected, and refused by name.

use dspack_common::Error;

use crate::arrays::hdf5::is_hdf5;
use crate::columnar::PARQUET as PARQUET_FILE;
use crate::format::{Fit, Format};
use crate::run::ShardStrategy;

const ABOUT: &str = "not in this build";

pub(super) const HDF5: Format = Format {
    name: "hdf5",
    about: ABOUT,
    options: &["dataset", "group"],
    shards: |_| ShardStrategy::Counted,
    fit: |sample| Ok(if is_hdf5(sample) { Fit::Plain } else { Fit::No }),
    open: |_| Err(Error::without_feature("HDF5", "hdf5")),
};

pub(super) const RETURNN_HDF: Format = Format { name: "returnn-hdf", fit: |_| Ok(Fit::No), ..HDF5 };

pub(super) const PARQUET: Format = Format {
    name: "parquet",
    about: ABOUT,
    options: &["include", "exclude"],
    shards: |_| ShardStrategy::Counted,
    fit: |sample| PARQUET_FILE.fit(sample),
    open: |_| Err(Error::without_feature("Parquet", "parquet")),
};
