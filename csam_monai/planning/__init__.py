"""From a data set to a bundle for it: what the data shows, the choices that follow, and the files that hold them."""
