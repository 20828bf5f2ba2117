"""Process controls and memory tuning that the standard library lacks."""
