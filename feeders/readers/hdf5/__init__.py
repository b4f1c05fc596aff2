"""HDF5 files. Contiguous datasets are read by the kernels, and all others with h5py's help."""

from feeders.readers.hdf5.opening import is_hdf5, open_file, open_list, split_entry

__all__ = ["is_hdf5", "open_file", "open_list", "split_entry"]
