"""Tasks on one node, and the repairs that consist of them."""
