"""Every change that Interlock makes to another library. They are made in executors only."""
