"""HDF5 files. Contiguous datasets are read by the kernels, and all others with h5py's help."""

from feeders.readers.hdf5.opening import is_hdf5, lists_datasets, open_file, open_list

__all__ = ["is_hdf5", "lists_datasets", "open_file", "open_list"]
