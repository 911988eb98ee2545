"""The hooks for each kind of loop. `protocol/kinds.py` lists them."""
