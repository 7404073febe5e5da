"""The data split, the encoder and the `features` table."""
