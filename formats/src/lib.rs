//! Reading and writing rows as CSV and JSON Lines.
