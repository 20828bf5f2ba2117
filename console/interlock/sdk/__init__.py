"""What agent authors import, as `interlock`."""
