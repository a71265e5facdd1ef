"""Training and evaluation. The only package that imports training libraries."""
