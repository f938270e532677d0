"""The checks of `minutebook doctor`. None of them changes the record, fetches a program or runs a model."""
