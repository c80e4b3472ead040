"""HistGen: a hierarchical slide encoder and a decoder that cross-attends to its regions."""
