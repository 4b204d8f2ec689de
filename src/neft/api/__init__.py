"""The public verbs. They resolve names and paths, then hand objects down. `neft` exports them."""
