"""Learning the density type, calcium and spiculation from readers' ratings."""
