"""Every change that Interlock makes to another library. `installing.py` lists them."""
