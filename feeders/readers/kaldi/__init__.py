"""Kaldi's tables: archives, scp lists, segments, CMVN and data directories."""
