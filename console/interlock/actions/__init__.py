"""Every write. Each commits with its audit entry, and tells others only after the commit."""
