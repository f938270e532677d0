"""Other products' exports, read into messages and parts. Each product has one file."""
