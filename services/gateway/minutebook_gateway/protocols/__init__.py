"""The wire formats that more than one door reads or writes. There are no routes here."""
