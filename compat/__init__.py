"""Helpers that old programs pasted in, under their old names: one module for each legacy file.

`ocr` and `fluid` need the `paddle` extra, `fastpitch` needs `torch`, and the HDF5 readers of
`cli_readers` need `hdf5`.
"""
