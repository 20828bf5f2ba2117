"""Grants: an approval that also covers later calls of its tool in its run."""
