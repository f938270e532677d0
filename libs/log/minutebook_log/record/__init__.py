"""The permanent record: its entries, their encryption, and the repositories that load and append them."""
