"""The torch modules behind each network. They are imported only to convert one, or to run it on a GPU."""
