"""The Beam graphs, and how they are run and resumed."""
