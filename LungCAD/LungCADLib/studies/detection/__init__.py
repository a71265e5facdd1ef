"""The detection paper's study: five random forests on the candidates of annotated scans."""
