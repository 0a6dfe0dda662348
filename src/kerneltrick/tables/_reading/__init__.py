"""From a file as people save it to rows of cells, with every row that is left out named."""
